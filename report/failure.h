#pragma once

#include "base/options.h"
#include "report/finding.h"

namespace cudaguard {

constexpr bool FailsRun(Severity severity, FailOn fail_on) {
  return severity == Severity::kError || fail_on == FailOn::kWarning;
}

}  // namespace cudaguard
