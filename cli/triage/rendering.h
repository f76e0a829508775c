// The verdict and the evidence behind it, for people and as a JSON record.
#pragma once

#include <string>

#include "cli/triage/evidence.h"
#include "cli/triage/verdict.h"

namespace cudaguard::triage {

struct Conclusion {
  const Evidence& evidence;
  Verdict verdict;
  std::string device;
  std::string reproducer_path;  // Empty if none was written.
};

std::string RenderText(const Conclusion& conclusion, bool color);

// The finding that the verdict rests on, if any, then the verdict; a line each.
std::string RenderJsonLines(const Conclusion& conclusion);

}  // namespace cudaguard::triage
