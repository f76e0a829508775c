#include "cli/triage/evidence.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "report/text.h"

namespace cudaguard::triage {
namespace {

// A program may rely on the alignment that CUDA promises, and we gave it less.
bool IsOurDoing(const Finding& finding, const Trial& trial) {
  return trial.Sets("align") &&
         (finding.kind == Kind::kMisaligned || IsFault(finding, "CUDA_ERROR_MISALIGNED_ADDRESS"));
}

bool ShowsBug(const Finding& finding) {
  return finding.kind != Kind::kDeviceFault && finding.blame == Blame::kProgram;
}

template <typename Predicate>
const FindingRecord* First(const Experiment& experiment, Predicate predicate) {
  for (const FindingRecord& record : experiment.report.findings) {
    const Finding& finding = record.finding;
    if (finding.kind == Kind::kLeak || finding.kind == Kind::kDeviceAssert ||
        IsOurDoing(finding, experiment.trial))
      continue;
    if (predicate(finding)) return &record;
  }
  return nullptr;
}

}  // namespace

bool Trial::Sets(const std::string& key) const {
  return std::ranges::count(settings, key, &Setting::key) > 0;
}

std::string Trial::Label() const {
  if (purpose == Purpose::kNative) return "without cudaguard";
  std::vector<std::string> parts;
  for (const auto& [key, value] : settings) parts.push_back(FormatSetting(key, value));
  if (pad != 0) parts.push_back(absl::StrCat("pad=", pad));
  if (!padded.empty()) parts.back() += " for " + PlaceOf(padded_at);
  return parts.empty() ? "ordinary run" : absl::StrJoin(parts, ", ");
}

const FindingRecord* Experiment::Bug(Severity severity) const {
  return First(*this, [&](const Finding& f) { return ShowsBug(f) && f.severity == severity; });
}

const FindingRecord* Experiment::Symptom() const {
  const FindingRecord* fault =
      First(*this, [](const Finding& f) { return f.kind == Kind::kDeviceFault; });
  if (fault != nullptr) return fault;
  return First(*this,
               [](const Finding& f) { return !ShowsBug(f) && f.severity == Severity::kError; });
}

bool Experiment::Faulted() const {
  return std::ranges::any_of(report.findings, [](const FindingRecord& record) {
    return record.finding.kind == Kind::kDeviceFault;
  });
}

bool Experiment::FailedAssert() const {
  return std::ranges::count(report.summary.coverage.reasons, "device-assert", &CoverageReason::id) >
         0;
}

bool Experiment::Survived() const {
  return end == End::kFinished && report.processes > 0 && !Faulted() && !FailedAssert();
}

std::string Experiment::Outcome() const {
  if (end == End::kSkipped) return "skipped for lack of time";
  for (const FindingRecord* record : {Bug(), Symptom(), Bug(Severity::kWarning)}) {
    if (record == nullptr) continue;
    const std::string location = LocationOf(record->finding);
    return absl::StrCat(NameOf(record->finding.kind), location.empty() ? "" : " in ", location);
  }
  if (FailedAssert()) return "a device assert failed";
  if (end == End::kTimedOut) return "stopped at the time limit";
  for (const FindingRecord& record : report.findings) {
    if (IsOurDoing(record.finding, trial)) return "needs CUDA's own alignment, which is no bug";
  }
  if (status == 0) return "clean";
  const char* cause =
      trial.Sets("pools")
          ? "; CUDA graphs and memory statistics need the pool that this pass turns off"
      : trial.Sets("poison") ? "; the program may rely on new memory being zero"
                             : "";
  return absl::StrCat("no finding, but exit status ", status,
                      last_words.empty()
                          ? ""
                          : absl::StrCat(" after \"", Printable(last_words.substr(0, 120)), "\""),
                      cause);
}

std::vector<const Experiment*> WithSymptom(const std::vector<Experiment>& experiments) {
  std::vector<const Experiment*> found;
  for (const Experiment& experiment : experiments) {
    if (experiment.Symptom() != nullptr) found.push_back(&experiment);
  }
  return found;
}

bool IsFault(const Finding& finding, const char* error) {
  return finding.fault && finding.fault->error == error;
}

bool IsRepeatable(const std::vector<Experiment>& experiments) {
  // A fault with several candidates has no one place to compare.
  std::vector<const FindingRecord*> placed;
  for (const Experiment& experiment : experiments) {
    const FindingRecord* symptom = experiment.Symptom();
    const bool repeats = experiment.trial.purpose == Purpose::kRepeat;
    if (symptom == nullptr && repeats && experiment.end == Experiment::End::kFinished) return false;
    if (symptom == nullptr || experiment.trial.purpose > Purpose::kRepeat) continue;
    if (!symptom->finding.fault || symptom->finding.fault->candidates == 1)
      placed.push_back(symptom);
  }
  return placed.size() >= 2 && std::ranges::all_of(placed, [&](const FindingRecord* record) {
           return record->site == placed[0]->site;
         });
}

}  // namespace cudaguard::triage
