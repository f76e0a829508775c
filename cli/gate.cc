#include "cli/gate.h"

namespace cudaguard {

bool Fails(const MergedReport& report, const Options& options) {
  return report.summary.errors > 0 || !report.unfinished.empty() ||
         (report.summary.warnings > 0 && options.fail_on == FailOn::kWarning);
}

bool NothingWasChecked(const MergedReport& report) {
  const CoverageCounts& coverage = report.summary.coverage;
  return report.processes == 0 || (coverage.launches_unchecked > 0 &&
                                   coverage.launches_exact + coverage.launches_guarded == 0);
}

Flag RequireCoverageFlag(bool& required) {
  return {"require-coverage", "", "Fail if nothing was checked, as when no process used CUDA.",
          [&required](const std::string&) { required = true; }, Flag::Value::kNone};
}

}  // namespace cudaguard
