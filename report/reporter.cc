#include "report/reporter.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <mutex>
#include <random>
#include <tuple>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/input.h"
#include "base/mutex.h"
#include "base/options.h"
#include "base/process.h"
#include "report/failure.h"
#include "report/identity.h"
#include "report/json_records.h"
#include "report/known_findings.h"
#include "report/run_outputs.h"
#include "report/text.h"
#include "report/trace.h"

namespace cudaguard {
namespace {

// An exit from a signal handler may find the lock held by the very thread it interrupted.
constexpr std::chrono::seconds kExitLockWait{5};

Origin ThisProcess() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  std::random_device random;
  return {getpid(),
          absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8)),
          host, Rank()};
}

// Reports get uploaded, and arguments may hold secrets. So may argv[0], which programs rewrite.
std::string ProgramName() {
  return std::string(absl::NullSafeStringView(reinterpret_cast<const char*>(getauxval(AT_EXECFN))));
}

// One process's findings. `mutex_` is never held while a finding is described or symbolised.
class Run {
 public:
  void Start(const RunFacts& facts) {
    const std::lock_guard lock(mutex_);
    if (started_) return;
    outputs_.Write(StartRecord{
        origin_, {ProgramName()}, CUDAGUARD_VERSION, facts.driver_version, facts.device});
    started_ = true;
  }

  Outcome Report(const Site& site, absl::FunctionRef<Finding()> describe, uint64_t count) {
    const SiteKey key{site.kind, site.stack, site.detail};
    std::unique_lock lock(mutex_);
    if (const auto seen = index_by_key_.find(key);
        seen != index_by_key_.end() && !tallies_[seen->second].IsOutgrownBy(site.overrun)) {
      return Count(seen->second, count, site.overrun);
    }
    lock.unlock();

    FindingRecord record{
        .origin = origin_, .finding = describe(), .count = count, .overrun = site.overrun};
    record.site = SiteOf(record.finding);
    record.fingerprint = FingerprintOf(record.finding);

    lock.lock();
    const auto seen = index_by_site_.find(record.site);
    const size_t index = seen != index_by_site_.end() ? seen->second : AddTally(record);
    Tally& tally = tallies_[index];
    if (tally.IsOutgrownBy(FurthestOverrun(record))) tally.ruling.acceptance = Acceptance::kNew;
    if (site.was_denied && tally.ruling.acceptance != Acceptance::kNew) {
      tally.ruling.acceptance = Acceptance::kNew;
      record.finding.hints.push_back(absl::StrCat(
          "it is suppressed or baselined, but would have faulted, so it could not be carried out.",
          missing_pad_.empty() ? "" : " Add this rule:\n", missing_pad_));
    }
    const bool is_new = tally.ruling.acceptance == Acceptance::kNew && !tally.is_written;
    if (is_new) Write(record, tally);
    index_by_key_[key] = index;
    const Outcome outcome = Count(index, count, site.overrun);
    lock.unlock();

    if (is_new && options_.halt_on_error && FailsRun(record.finding.severity, options_.fail_on)) {
      Halt();
    }
    return outcome;
  }

  uint64_t PaddingFor(StackId stack, absl::FunctionRef<Stack()> name) {
    if (!known_.has_pad_rules()) return 0;
    std::unique_lock lock(mutex_);
    if (const auto seen = padding_.find(stack); seen != padding_.end()) return seen->second;
    lock.unlock();
    const Stack frames = name();
    lock.lock();
    return padding_[stack] = known_.PaddingFor(frames);
  }

  bool MayAcceptInKernel(const std::string& name) const { return known_.MayAcceptInKernel(name); }

  std::vector<SiteCount> Sites() {
    const std::lock_guard lock(mutex_);
    return Summary().sites;
  }

  void Notice(absl::string_view text) {
    const std::lock_guard lock(mutex_);
    outputs_.WriteNote(text);
  }

  int Finish(int program_status) {
    // A child of vfork shares this object, and runs no fork handler.
    if (!started_ || getpid() != origin_.pid) return program_status;
    if (const std::unique_lock lock(mutex_, kExitLockWait); lock) {
      const SummaryRecord summary = Summary();
      const std::string line = ToJsonLine(summary);
      if (std::exchange(last_summary_, line) != line) outputs_.Write(summary);
    }
    return failed_ && (program_status & 0xff) == 0 ? options_.exitcode.status : program_status;
  }

 private:
  using SiteKey = std::tuple<Kind, StackId, uint64_t>;
  struct Tally {
    SiteCount site;
    Ruling ruling;
    bool is_written = false;

    bool IsOutgrownBy(uint64_t overrun) const {
      return ruling.acceptance == Acceptance::kBaselined && overrun > ruling.overrun_limit;
    }
  };

  size_t AddTally(const FindingRecord& record) {
    const Finding& finding = record.finding;
    tallies_.push_back({{record.site, finding.kind, finding.severity, DescribeSite(finding)},
                        known_.Judge(record)});
    if (tallies_.back().ruling.acceptance != Acceptance::kNew) NoteMissingPad(record);
    return index_by_site_[record.site] = tallies_.size() - 1;
  }

  void Write(FindingRecord& record, Tally& tally) {
    Finding& finding = record.finding;
    if (const std::optional<uint64_t> limit = tally.ruling.overrun_limit) {
      finding.details.push_back(
          {"baseline", absl::StrCat("accepts an overrun of at most ", *limit, " bytes here")});
    }
    if (finding.kind == Kind::kDeviceFault && !missing_pad_.empty()) {
      finding.hints.push_back(
          "a suppressed overrun went through earlier and may have met a guard; if so, add this "
          "rule:\n" +
          missing_pad_);
    }
    if (FailsRun(finding.severity, options_.fail_on)) failed_ = true;
    outputs_.Write(record);
    tally.is_written = true;
  }

  void NoteMissingPad(const FindingRecord& accepted) {
    const auto& allocation = accepted.finding.allocation;
    for (const Rule& rule : RulesToPad(accepted.finding, accepted.overrun)) {
      if (allocation && known_.PaddingFor(allocation->stack) < *rule.pad)
        missing_pad_ = FormatRule(rule);
    }
  }

  Outcome Count(size_t index, uint64_t count, uint64_t overrun) {
    Tally& tally = tallies_[index];
    tally.site.count += count;
    tally.site.overrun = std::max(tally.site.overrun, overrun);
    return tally.ruling.acceptance == Acceptance::kNew ? Outcome::kReported : Outcome::kSuppressed;
  }

  SummaryRecord Summary() const {
    SummaryRecord summary{.origin = origin_, .coverage = CoverageSoFar()};
    for (const Rule& rule : known_.UnusedRules())
      summary.unused_suppressions.push_back(rule.source);
    for (const Tally& tally : tallies_) {
      const SiteCount& site = tally.site;
      const Acceptance acceptance = tally.ruling.acceptance;
      if (acceptance == Acceptance::kNew) {
        ++(site.severity == Severity::kError ? summary.errors : summary.warnings);
        summary.sites.push_back(site);
      } else {
        ++(acceptance == Acceptance::kSuppressed ? summary.suppressed : summary.baselined);
      }
    }
    return summary;
  }

  void Halt() {
    if (IsBeingDebugged()) raise(SIGTRAP);
    ExitNow(Finish(0));
  }

  const Options& options_ = GetOptions();
  const Origin origin_ = ThisProcess();
  std::atomic<bool> started_ = false;
  std::atomic<bool> failed_ = false;

  Mutex mutex_{LockRank::kReporter};  // Guards all below.
  KnownFindings known_{options_};
  RunOutputs outputs_{options_};
  std::vector<Tally> tallies_;
  absl::flat_hash_map<SiteKey, size_t> index_by_key_;
  absl::flat_hash_map<std::string, size_t> index_by_site_;
  absl::flat_hash_map<StackId, uint64_t> padding_;
  std::string missing_pad_;  // The rule that the latest accepted overrun lacks.
  std::string last_summary_;
};

// Never destroyed, since findings arrive during exit.
std::atomic<Run*> current_run{nullptr};

void ForgetParentsRun() {
  current_run = nullptr;
  ResetCoverage();
  ForgetTraceAfterFork();
}

auto OrExit(const auto& step) {
  try {
    return step();
  } catch (const InputError& error) {
    ExitWithUsageError(Printable(error.what()));
  }
}

Run& CurrentRun() {
  Run* run = current_run;
  if (run != nullptr) return *run;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, ForgetParentsRun);
  Run* fresh = OrExit([] { return new Run(); });
  if (current_run.compare_exchange_strong(run, fresh)) return *fresh;
  delete fresh;
  return *run;
}

}  // namespace

Outcome Report(const Site& site, absl::FunctionRef<Finding()> describe, uint64_t count) {
  StartRun({});
  return CurrentRun().Report(site, describe, count);
}

uint64_t PaddingFor(StackId stack, absl::FunctionRef<Stack()> name) {
  return CurrentRun().PaddingFor(stack, name);
}

bool MayAcceptInKernel(const std::string& name) { return CurrentRun().MayAcceptInKernel(name); }

std::vector<SiteCount> SitesSoFar() {
  Run* run = current_run;
  return run != nullptr ? run->Sites() : std::vector<SiteCount>();
}

void Notice(absl::string_view text) { CurrentRun().Notice(text); }

void StartRun(const RunFacts& facts) {
  OrExit([&] { CurrentRun().Start(facts); });
}

int FinishRun(int program_status) {
  Run* run = current_run;
  return run != nullptr ? run->Finish(program_status) : program_status;
}

}  // namespace cudaguard
