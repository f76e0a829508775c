#include "kernels/mailboxes.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/driver/side_channel.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/readable.h"
#include "kernels/inline_checks.h"
#include "kernels/kernel_finding.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

using instrument::Record;
using instrument::Tally;
using instrument::Verdict;

// A crash handler may find the lock held by the very thread it interrupted.
constexpr std::chrono::seconds kLongestLockWait{10};

std::atomic<bool> any_mailbox{false};
std::atomic<bool> any_failure{false};

// The device writes these words at any time.
template <typename T>
T Load(const T& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

// The device goes on writing `count` and `stopped` in a record that is ready; the rest stays.
Record Snapshot(const Record& live) {
  Record record{.ready = 1, .count = Load(live.count), .stopped = Load(live.stopped)};
  std::memcpy(&record.verdict, &live.verdict, offsetof(Record, count) - offsetof(Record, verdict));
  std::memcpy(&record.tally, &live.tally, offsetof(Record, stopped) - offsetof(Record, tally));
  return record;
}

void ReportRecord(const Record& record, uint64_t count) {
  if (record.verdict == Verdict::kUnknownMemory) {
    GapCounter(Gap::kUnknownMemory) += count;
  } else if (const std::optional<FailedAccess> access = Interpret(record)) {
    if (record.verdict != Verdict::kOtherAllocation) any_failure = true;
    Report(
        SiteOf(*access), [&] { return Describe(*access); }, count);
  }
}

// All memory that CUDA hands out has a place in the process's address space.
bool IsUnmapped(uint64_t address) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(address - address % getpagesize()), 1, &resident) != 0 &&
         errno == ENOMEM;
}

class MailboxReader {
 public:
  MailboxReader(CUcontext context, const instrument::Mailbox& mailbox, uint64_t tallies)
      : context_(context), mailbox_(mailbox), tallies_(tallies) {
    const OwnCallScope scope(context);
    reads_host_memory_ =
        DeviceAttribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, CurrentDevice()) != 0;
  }

  void Collect() {
    while (counted_.size() < instrument::kMaxRecords &&
           Load(mailbox_.records[counted_.size()].ready) != 0) {
      counted_.push_back(0);
    }
    for (size_t index = 0; index < counted_.size(); ++index) {
      RaiseCount(index, std::max<uint64_t>(1, Load(mailbox_.records[index].count)));
    }
    if (counted_.size() == instrument::kMaxRecords && Load(mailbox_.overflowed) != 0) {
      GapCounter(Gap::kTooManyKernelFindings, absl::StrCat(instrument::kMaxRecords)) = 1;
    }
  }

  void CollectWithExactCounts() {
    Collect();
    if (counted_.empty()) return;
    std::vector<Tally> tallies(sizeof(instrument::Runtime::tallies) / sizeof(Tally));
    const Transfer all{tallies_, tallies.data(), tallies.size() * sizeof(Tally)};
    if (Download(context_, {&all, 1}) != CUDA_SUCCESS) return;
    for (size_t index = 0; index < counted_.size(); ++index) {
      RaiseCount(index, tallies[mailbox_.records[index].tally % tallies.size()].count);
    }
  }

  bool ExplainFault() {
    Collect();
    bool explained = false;
    for (size_t index = 0; index < counted_.size(); ++index) {
      Record record = Snapshot(mailbox_.records[index]);
      const std::optional<FailedAccess> access = Interpret(record);
      if (access && record.stopped != 0) {
        if (!fault_explained_) Notice(DescribeStop(*access));
        explained = true;
      } else if (record.verdict == Verdict::kUnknownMemory && MustHaveFaulted(record.address)) {
        record.verdict = Verdict::kWildPointer;
        record.stopped = 1;
        if (!fault_explained_) ReportRecord(record, 1);
        explained = true;
      }
    }
    return fault_explained_ = explained;
  }

 private:
  void RaiseCount(size_t index, uint64_t count) {
    if (count <= counted_[index]) return;
    ReportRecord(Snapshot(mailbox_.records[index]), count - std::exchange(counted_[index], count));
  }

  bool MustHaveFaulted(uint64_t address) const {
    if (IsUnmapped(address)) return true;
    return !reads_host_memory_ && !Shadow().Find(address) &&
           IsReadable(reinterpret_cast<void*>(address), 1).value_or(false);
  }

  const CUcontext context_;
  const instrument::Mailbox& mailbox_;
  const uint64_t tallies_;
  bool reads_host_memory_ = false;
  bool fault_explained_ = false;
  std::vector<uint64_t> counted_;  // How many accesses of each record have been reported.
};

// The lock is held while reporting, so that no synchronisation returns ahead of its findings.
struct Readers {
  Mutex mutex{LockRank::kMailbox};
  std::map<CUcontext, MailboxReader> by_context;
};

void ForEachReader(absl::FunctionRef<void(MailboxReader&)> visit) {
  if (!any_mailbox) return;
  auto& readers = Immortal<Readers>();
  const std::unique_lock lock(readers.mutex, kLongestLockWait);
  if (!lock) return;
  for (auto& [context, reader] : readers.by_context) visit(reader);
}

}  // namespace

void WatchMailbox(CUcontext context, const instrument::Mailbox& mailbox, uint64_t tallies) {
  [[maybe_unused]] static const int forgotten_in_children =
      pthread_atfork(nullptr, nullptr, [] { any_mailbox = false; });
  auto& readers = Immortal<Readers>();
  const std::lock_guard lock(readers.mutex);
  readers.by_context.try_emplace(context, context, mailbox, tallies);
  any_mailbox = true;
}

void StopWatchingMailbox(CUcontext context) {
  auto& readers = Immortal<Readers>();
  const std::lock_guard lock(readers.mutex);
  const auto entry = readers.by_context.extract(context);
  if (!entry.empty()) entry.mapped().CollectWithExactCounts();
}

bool AnyKernelHasFailed() { return any_failure.load(std::memory_order_relaxed); }

void CollectKernelFindings() {
  ForEachReader([](MailboxReader& reader) { reader.Collect(); });
}

void CountKernelFindings() {
  ForEachReader([](MailboxReader& reader) { reader.CollectWithExactCounts(); });
}

bool CollectKernelFindingsAfterFault() {
  bool explained = false;
  ForEachReader([&](MailboxReader& reader) { explained |= reader.ExplainFault(); });
  return explained;
}

}  // namespace cudaguard
