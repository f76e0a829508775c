#include "cli/gate.h"

namespace cudaguard {

bool Fails(const MergedReport& report, const Options& options) {
  return report.summary.errors > 0 || !report.unfinished.empty() ||
         (report.summary.warnings > 0 && options.fail_on == FailOn::kWarning);
}

bool NothingWasChecked(const MergedReport& report) {
  return report.processes == 0 ||
         (NoKernelWasChecked(report) && report.summary.coverage.launches_guarded == 0);
}

bool NoKernelWasChecked(const MergedReport& report) {
  const CoverageCounts& coverage = report.summary.coverage;
  return coverage.launches_guarded + coverage.launches_unchecked > 0 &&
         coverage.launches_exact + coverage.launches_partial + coverage.cublas_calls_checked == 0;
}

Flag RequireCoverageFlag(bool& required) {
  return {"require-coverage", "",
          "Fail if no process used CUDA, or if kernels ran and none had its accesses checked.",
          [&required](const std::string&) { required = true; }, Flag::Value::kNone};
}

}  // namespace cudaguard
