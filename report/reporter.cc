#include "report/reporter.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <map>
#include <mutex>
#include <random>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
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
constexpr uint64_t kLongestCommand = uint64_t{8} << 20;

Origin ThisProcess() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  std::random_device random;
  return {getpid(),
          absl::StrCat(absl::Hex(random(), absl::kZeroPad8), absl::Hex(random(), absl::kZeroPad8)),
          host, Rank()};
}

std::vector<std::string> ThisCommand() {
  try {
    const std::string text = ReadFile("/proc/self/cmdline", kLongestCommand);
    return absl::StrSplit(text.substr(0, text.size() - 1), '\0');
  } catch (const InputError&) {
    return {program_invocation_name};
  }
}

// One process's findings. `mutex_` is never held while a finding is described or symbolised.
class Run {
 public:
  void Start(const RunFacts& facts) {
    const std::lock_guard lock(mutex_);
    if (started_) return;
    outputs_.Write(
        StartRecord{origin_, ThisCommand(), CUDAGUARD_VERSION, facts.driver_version, facts.device});
    started_ = true;
  }

  Outcome Report(const Site& site, absl::FunctionRef<Finding()> describe, uint64_t count) {
    const SiteKey key{site.kind, site.stack, site.detail};
    std::unique_lock lock(mutex_);
    if (const auto seen = index_by_key_.find(key); seen != index_by_key_.end())
      return Count(seen->second, count);
    lock.unlock();
    FindingRecord record{.origin = origin_, .finding = describe(), .count = count};
    record.site = SiteOf(record.finding);
    record.fingerprint = FingerprintOf(record.finding);
    lock.lock();
    const auto [entry, is_new] = index_by_site_.try_emplace(record.site, tallies_.size());
    if (is_new) Admit(record);
    index_by_key_[key] = entry->second;
    const Outcome outcome = Count(entry->second, count);
    lock.unlock();
    if (is_new && outcome == Outcome::kReported && options_.halt_on_error &&
        FailsRun(record.finding.severity, options_.fail_on)) {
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
    Acceptance acceptance;
  };

  void Admit(FindingRecord& record) {
    Finding& finding = record.finding;
    const Acceptance acceptance = known_.Judge(record);
    tallies_.push_back(
        {{record.site, finding.kind, finding.severity, DescribeSite(finding)}, acceptance});
    if (acceptance != Acceptance::kNew) return NoteMissingPad(finding);
    if (finding.kind == Kind::kDeviceFault && !missing_pad_.empty()) {
      finding.hints.push_back(
          "a suppressed overrun went through earlier and may have met a guard; if so, add this "
          "rule:\n" +
          missing_pad_);
    }
    if (FailsRun(finding.severity, options_.fail_on)) failed_ = true;
    outputs_.Write(record);
  }

  void NoteMissingPad(const Finding& accepted) {
    for (const Rule& rule : RulesToPad(accepted)) {
      if (accepted.allocation && known_.PaddingFor(accepted.allocation->stack) < *rule.pad)
        missing_pad_ = FormatRule(rule);
    }
  }

  Outcome Count(size_t index, uint64_t count) {
    Tally& tally = tallies_[index];
    tally.site.count += count;
    return tally.acceptance == Acceptance::kNew ? Outcome::kReported : Outcome::kSuppressed;
  }

  SummaryRecord Summary() const {
    SummaryRecord summary{.origin = origin_, .coverage = CoverageSoFar()};
    for (const Rule& rule : known_.UnusedRules())
      summary.unused_suppressions.push_back(rule.source);
    for (const auto& [site, acceptance] : tallies_) {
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
  std::map<SiteKey, size_t> index_by_key_;
  std::unordered_map<std::string, size_t> index_by_site_;
  std::unordered_map<StackId, uint64_t> padding_;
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
