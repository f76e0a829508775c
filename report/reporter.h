// Where the checks hand in findings. It folds repeats, writes text and JSON, and decides the exit
// status. Thread-safe, and makes no CUDA call.
#pragma once

#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "base/frame.h"
#include "report/finding.h"
#include "report/records.h"

namespace cudaguard {

// Findings with equal sites are one finding with a count. So are those whose sites differ but name
// the same source lines.
struct Site {
  Kind kind;
  StackId stack = kNoStack;
  uint64_t detail = 0;  // Tells apart findings of one call: the operand, or the device instruction.
  // The bytes by which this occurrence reaches past either end of its allocation; 0 if unknown.
  // It is no part of the site's identity.
  uint64_t overrun = 0;
  // The access was left out, so the results differ from a native run's and no rule can accept it.
  bool was_denied = false;
};

enum class Outcome {
  kReported,    // The bad call is not carried out.
  kSuppressed,  // The user accepts it, so the call goes through.
};

// Counts `count` occurrences at `site`. Only the first time is `describe` called.
Outcome Report(const Site& site, absl::FunctionRef<Finding()> describe, uint64_t count = 1);

// The bytes to add after an allocation made at `stack`, because the user accepts an overrun of it.
// One test if there are no such rules. Otherwise only the first call for a stack calls `name`.
uint64_t PaddingFor(StackId stack, absl::FunctionRef<Stack()> name);

// Whether a rule or the baseline may accept a finding in the kernel of this demangled name. Takes
// no lock.
bool MayAcceptInKernel(const std::string& name);

// The reported sites and their counts, for a test runner that asks between tests.
std::vector<SiteCount> SitesSoFar();

// Prints one line that is not a finding.
void Notice(absl::string_view text);

struct RunFacts {
  std::string driver_version;
  std::string device;
};

// Opens the outputs and writes the start record. An output that cannot be opened ends the process
// with status 2.
void StartRun(const RunFacts& facts);

// Writes the summary and returns the status to exit with. A further call writes another only if
// it would differ. A process that never called StartRun, such as a forked child, writes
// nothing and keeps its status.
int FinishRun(int program_status);

}  // namespace cudaguard
