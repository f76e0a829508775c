// Where a finding is, and when two findings are the same.
#pragma once

#include <string>

#include "absl/strings/string_view.h"
#include "report/finding.h"

namespace cudaguard {

// Whether it is in a system header or an installed package.
bool IsInstalled(const Frame& frame);

// The innermost frame outside system headers and installed packages, or failing that the
// innermost. Null if `stack` is empty. Fingerprints and rules rest on it, so it looks only at the
// thread's own frames; reports lead with UserFrame.
const Frame* ProgramFrame(const Stack& stack);

// The stack of the guilty call, or of the allocation if no call is known.
const Stack& GuiltyStack(const Finding& finding);

// The program's frame in that stack. May be null.
const Frame* GuiltyFrame(const Finding& finding);

// Equal for findings of one kind whose stacks name the same source lines. In Python only the
// user's own part counts, since a framework reaches one kernel in many ways.
std::string SiteOf(const Finding& finding);

// Survives a rebuild, another load address and shifted lines. Baselines store it, so what goes
// into it must never change.
std::string FingerprintOf(const Finding& finding);

// `name` without the parts that compilers make up, which differ between builds.
std::string StableName(absl::string_view name);

}  // namespace cudaguard
