#include "cli/triage/verdict.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/gate.h"
#include "report/text.h"

namespace cudaguard::triage {
namespace {

using Experiments = std::vector<Experiment>;
using End = Experiment::End;

constexpr char kLimitRecursion[] = "limit its recursion, or raise cudaLimitStackSize";
constexpr char kTryAnotherCard[] =
    "run `cudaguard selftest`, then the same program on another card or driver; `dmesg | grep Xid` "
    "shows what the driver logged";

std::string HowToSee(const Trial& trial) {
  std::string flags;
  for (const auto& [key, value] : trial.settings) absl::StrAppend(&flags, " --", key, "=", value);
  if (trial.pad != 0) absl::StrAppend(&flags, " --pad=", trial.pad);
  return absl::StrCat("`cudaguard", flags, " -- PROGRAM`");
}

std::optional<Verdict> ByBug(const Experiments& experiments, Severity severity) {
  for (const Experiment& experiment : experiments) {
    const FindingRecord* bug = experiment.Bug(severity);
    if (bug == nullptr) continue;
    const bool sure = severity == Severity::kError;
    return Verdict{
        Answer::kProgram, sure ? "finding" : "warning",
        absl::StrCat(sure ? "" : "only a warning, which may be intended: ", bug->finding.message),
        absl::StrCat("fix ", LocationOf(bug->finding), ", and check it with ",
                     HowToSee(experiment.trial)),
        bug};
  }
  return std::nullopt;
}

// Faults that say what they are.
std::optional<Verdict> ByName(const Experiments& experiments) {
  for (const Experiment& experiment : experiments) {
    if (experiment.FailedAssert()) {
      return Verdict{Answer::kProgram, "device-assert", "an assert in a kernel failed",
                     "read the assert's own message in the program's output"};
    }
    const FindingRecord* symptom = experiment.Symptom();
    if (symptom == nullptr) continue;
    const Finding& fault = symptom->finding;
    if (IsFault(fault, "CUDA_ERROR_LAUNCH_TIMEOUT")) {
      return Verdict{
          Answer::kHardwareOrDriver, "watchdog-timeout",
          "the driver's watchdog timeout stopped a kernel that ran too long, which is "
          "neither a memory error nor a sign of a broken card",
          "shorten the kernel, look for an endless loop in it, or use a GPU that drives no display",
          symptom};
    }
    if (IsFault(fault, "CUDA_ERROR_HARDWARE_STACK_ERROR")) {
      return Verdict{Answer::kProgram, "stack-overflow", "a kernel had a stack overflow",
                     kLimitRecursion, symptom};
    }
    // Most overflows just hit unmapped memory.
    if (IsFault(fault, "CUDA_ERROR_ILLEGAL_ADDRESS") && fault.fault->recursive) {
      return Verdict{Answer::kProgram, "stack-overflow",
                     "a recursive kernel faulted though its own accesses were checked and in "
                     "bounds, which points to a stack overflow",
                     kLimitRecursion, symptom};
    }
    if (IsFault(fault, "CUDA_ERROR_ECC_UNCORRECTABLE")) {
      return Verdict{Answer::kHardwareOrDriver, "device-evidence",
                     "the card reported an uncorrectable memory error", kTryAnotherCard, symptom};
    }
  }
  return std::nullopt;
}

// The same launch faults each time, and padding makes that stop.
Verdict ByOverrun(const FindingRecord& symptom, const Overrun& overrun) {
  const Finding& fault = symptom.finding;
  const std::string where = Describe(overrun);
  const std::string workaround =
      absl::StrCat(overrun.before_start ? "guard=start:" : "", "pad=", overrun.pad);
  if (fault.blame == Blame::kLibrary) {
    return {Answer::kLibrary,
            "overrun",
            absl::StrCat("every operand of ", fault.api,
                         " is valid, yet it faults each time by reaching ", where),
            absl::StrCat(
                "report it to the library's vendor; until it is fixed, run with CUDAGUARD_OPTIONS=",
                workaround),
            &symptom,
            overrun};
  }
  if (fault.blame == Blame::kProgram) {
    return {Answer::kProgram,
            "overrun",
            absl::StrCat(fault.message, " each time, ", where),
            "check the kernel's indexing; built with PTX and -lineinfo, it gets a report with the "
            "exact line",
            &symptom,
            overrun};
  }
  return {Answer::kInconclusive,
          "unverified-operands",
          absl::StrCat(fault.message, " each time, ", where,
                       ", and its operands could not be verified"),
          "compare that allocation's size with what the library's manual asks for; if it is "
          "enough, the library is at fault",
          &symptom,
          overrun};
}

// The same launch faults each time, whatever the padding.
Verdict ByRepeatedFault(const FindingRecord& symptom, const CoverageCounts& coverage) {
  const Finding& fault = symptom.finding;
  const std::string fact = fault.message + " in every run";
  const bool bad_address = IsFault(fault, "CUDA_ERROR_ILLEGAL_ADDRESS") ||
                           IsFault(fault, "CUDA_ERROR_MISALIGNED_ADDRESS");
  if (fault.blame == Blame::kProgram && bad_address) {
    return {Answer::kProgram, "repeatable-fault", fact,
            "look for a stale, misaligned or host pointer, a wild index or a stack overflow; built "
            "with PTX and -lineinfo, the kernel gets a report with the exact line",
            &symptom};
  }
  if (fault.blame == Blame::kLibrary && !fault.fault) {
    return {Answer::kLibrary, "overrun", fact + ", though every operand is valid",
            "report it to the library's vendor", &symptom};
  }
  // Regular faults are seldom the card's, so this takes a run in which nothing went unchecked.
  const bool complete = std::ranges::all_of(coverage.reasons, &CoverageReason::minor);
  if (fault.fault && fault.fault->exact && bad_address && complete) {
    return {Answer::kHardwareOrDriver,
            "checked-kernel-faults",
            fact + ", though every access it made was checked and in bounds",
            kTryAnotherCard,
            &symptom,
            {},
            true};
  }
  return {
      Answer::kInconclusive,
      "repeatable-fault",
      absl::StrCat(
          fact, bad_address ? ", and neither the checks nor padding explain it"
                            : "; a trap in the kernel would do that, and so would a driver defect"),
      "run it under cuda-gdb, which stops at the faulting instruction",
      &symptom,
      {},
      true};
}

Verdict ByIrregularFaults(const Experiments& experiments) {
  const std::vector<const Experiment*> failing = WithSymptom(experiments);
  std::set<std::string> sites;
  bool all_exact = true;
  for (const Experiment* experiment : failing) {
    const FindingRecord& symptom = *experiment->Symptom();
    const std::optional<FaultInfo>& fault = symptom.finding.fault;
    all_exact &= fault && fault->exact;
    if (fault && fault->candidates == 1) sites.insert(symptom.site);
  }
  const auto finished = std::ranges::count(experiments, End::kFinished, &Experiment::end);
  const std::string tally = absl::StrFormat("%d of %d runs faulted", failing.size(), finished);
  const FindingRecord* first = failing.front()->Symptom();
  if (all_exact && finished > 1) {
    return {Answer::kHardwareOrDriver,
            "checked-kernel-faults",
            tally + ", irregularly, in kernels whose every access was checked and in bounds",
            kTryAnotherCard,
            first,
            {},
            true};
  }
  if (sites.size() > 1) {
    return {Answer::kHardwareOrDriver,
            "wandering-faults",
            absl::StrFormat(
                "%s, and the fault wanders between %d launches, which points to the card or "
                "the driver; a race in a kernel without inline checks is not ruled out",
                tally, sites.size()),
            kTryAnotherCard,
            first,
            {},
            true};
  }
  return {Answer::kInconclusive,
          "not-repeatable",
          tally + ", which does not tell a race or bad data from a failing card",
          "build the kernels with PTX so that every access is checked, and run triage again with a "
          "longer --time-limit",
          first,
          {},
          true};
}

std::string CoverageOf(const Experiments& experiments) {
  const auto complete = std::ranges::count_if(experiments, [](const Experiment& experiment) {
    return experiment.end == End::kFinished && experiment.status == 0;
  });
  return absl::StrFormat("%d of %d runs completed; the first had %s", complete, experiments.size(),
                         DescribeLaunchCounts(experiments.front().report.summary.coverage));
}

Verdict WithoutFault(const Experiments& experiments) {
  for (const Experiment& experiment : experiments) {
    const Purpose purpose = experiment.trial.purpose;
    // A stricter pass may take away what a correct program relies on.
    if (purpose == Purpose::kStricter || experiment.end != End::kFinished || experiment.status == 0)
      continue;
    return {
        Answer::kInconclusive,
        "program-failed",
        absl::StrFormat("the program ended with status %d (%s), but no bad GPU access was seen; %s",
                        experiment.status, experiment.trial.Label(), CoverageOf(experiments)),
        "read its output; races, uninitialised memory and host bugs are beyond these checks",
        nullptr,
        {},
        true};
  }
  if (NothingWasChecked(experiments.front().report)) {
    return {Answer::kInconclusive, "nothing-checked",
            "no launch could be checked; " + CoverageOf(experiments),
            "run `cudaguard doctor PROGRAM`"};
  }
  return {Answer::kNoFaultFound, "clean", "no bad GPU access was seen; " + CoverageOf(experiments),
          "if it fails only now and then, leave cudaguard on until it does; `cudaguard selftest` "
          "checks the card"};
}

Verdict ByExperiments(const Experiments& experiments) {
  if (auto verdict = ByBug(experiments, Severity::kError)) return *verdict;
  if (auto verdict = ByName(experiments)) return *verdict;
  const std::vector<const Experiment*> failing = WithSymptom(experiments);
  if (failing.empty())
    return ByBug(experiments, Severity::kWarning).value_or(WithoutFault(experiments));
  if (!IsRepeatable(experiments)) return ByIrregularFaults(experiments);
  // A repeat waits for each launch, so its finding has one candidate.
  const auto repeat = std::ranges::find(failing, Purpose::kRepeat,
                                        [](const Experiment* e) { return e->trial.purpose; });
  const FindingRecord& symptom = *(repeat != failing.end() ? *repeat : failing.front())->Symptom();
  const std::optional<Overrun> overrun = FindOverrun(experiments);
  Verdict verdict = overrun ? ByOverrun(symptom, *overrun)
                            : ByRepeatedFault(symptom, failing.front()->report.summary.coverage);
  if (failing.front()->trial.purpose == Purpose::kStricter) {
    absl::StrAppend(&verdict.message, "; it takes ", failing.front()->trial.Label(), " to show");
  }
  return verdict;
}

}  // namespace

const char* NameOf(Answer answer) {
  constexpr const char* kNames[] = {"program", "library", "hardware-or-driver", "no-fault-found",
                                    "inconclusive"};
  return kNames[static_cast<int>(answer)];
}

std::string Obstacle(const Experiment& ordinary) {
  if (ordinary.Bug() != nullptr || ordinary.Symptom() != nullptr || ordinary.FailedAssert())
    return "";
  const bool timed_out = ordinary.end == End::kTimedOut, used_cuda = ordinary.report.processes > 0;
  if (ordinary.lacked_input && (timed_out || !used_cuda || ordinary.status != 0)) {
    return "the program needs input, and triage runs it unattended; put the input in a file and "
           "run `cudaguard triage -- PROGRAM < FILE`";
  }
  if (timed_out) {
    return absl::StrFormat(
        "the program did not finish in %.0f seconds, so it hangs or needs more time; "
        "give it a smaller job, or raise --time-limit",
        ordinary.seconds);
  }
  if (used_cuda) return "";
  return absl::StrFormat(
      "the program %s without using CUDA, so there is nothing to judge; if it should "
      "have, `cudaguard doctor PROGRAM` may say why",
      ordinary.status == 0 ? "ended" : absl::StrCat("failed with status ", ordinary.status));
}

Verdict Decide(const Evidence& evidence) {
  Verdict verdict = ByExperiments(evidence.experiments);
  std::vector<std::string> defects = evidence.health.defects;
  if (!verdict.doubts_device) {
    if (!defects.empty()) verdict.message += "; apart from that, " + absl::StrJoin(defects, ", ");
    return verdict;
  }
  if (evidence.selftest == Selftest::kFailed)
    defects.insert(defects.begin(), "the self-test failed");
  if (!defects.empty()) {
    return {Answer::kHardwareOrDriver, "device-evidence",
            absl::StrCat(absl::StrJoin(defects, ", "), "; and ", verdict.message), kTryAnotherCard,
            verdict.finding};
  }
  if (evidence.selftest == Selftest::kPassed)
    verdict.message += "; the card passed a short self-test";
  return verdict;
}

}  // namespace cudaguard::triage
