#include "kernels/mailboxes.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/driver/side_channel.h"
#include "base/mutex.h"
#include "base/readable.h"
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

// All memory that CUDA hands out has a place in the process's address space.
bool IsUnmapped(uint64_t address) {
  unsigned char resident = 0;
  return mincore(reinterpret_cast<void*>(address - address % getpagesize()), 1, &resident) != 0 &&
         errno == ENOMEM;
}

}  // namespace

MailboxReader::MailboxReader(ContextState& context) : context_(context) {
  void* memory =
      mmap(nullptr, sizeof(*mailbox_), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory != MAP_FAILED) mailbox_ = static_cast<instrument::Mailbox*>(memory);
  const OwnCallScope scope(context.handle());
  reads_host_memory_ =
      DeviceAttribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, CurrentDevice()) != 0;
}

MailboxReader::~MailboxReader() {
  if (mailbox_ != nullptr) munmap(mailbox_, sizeof(*mailbox_));
}

std::unique_lock<Mutex> MailboxReader::LockAndCollect() {
  if (mailbox_ == nullptr || Load(mailbox_->records[0].ready) == 0) return {};
  std::unique_lock lock(mutex_, kLongestLockWait);
  if (!lock) return lock;
  while (counted_.size() < instrument::kMaxRecords &&
         Load(mailbox_->records[counted_.size()].ready) != 0) {
    counted_.push_back(0);
  }
  for (size_t index = 0; index < counted_.size(); ++index) {
    RaiseCount(index, std::max<uint64_t>(1, Load(mailbox_->records[index].count)));
  }
  if (counted_.size() == instrument::kMaxRecords && Load(mailbox_->overflowed) != 0) {
    GapCounter(Gap::kTooManyKernelFindings, absl::StrCat(instrument::kMaxRecords)) = 1;
  }
  return lock;
}

void MailboxReader::Collect() { LockAndCollect(); }

void MailboxReader::CollectWithExactCounts() {
  const std::unique_lock lock = LockAndCollect();
  if (!lock) return;
  std::vector<Tally> tallies(sizeof(instrument::Runtime::tallies) / sizeof(Tally));
  const Transfer all{tallies_, tallies.data(), tallies.size() * sizeof(Tally)};
  if (Download(context_.handle(), {&all, 1}) != CUDA_SUCCESS) return;
  for (size_t index = 0; index < counted_.size(); ++index) {
    RaiseCount(index, tallies[mailbox_->records[index].tally % tallies.size()].count);
  }
}

bool MailboxReader::ExplainFault() {
  const std::unique_lock lock = LockAndCollect();
  if (!lock) return false;
  bool explained = false;
  for (size_t index = 0; index < counted_.size(); ++index) {
    instrument::Record record = Snapshot(mailbox_->records[index]);
    const std::optional<FailedAccess> access = Interpret(record, context_);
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

void MailboxReader::RaiseCount(size_t index, uint64_t count) {
  if (count <= counted_[index]) return;
  ReportRecord(Snapshot(mailbox_->records[index]), count - std::exchange(counted_[index], count));
}

void MailboxReader::ReportRecord(const instrument::Record& record, uint64_t count) {
  if (record.verdict == Verdict::kUnknownMemory) {
    GapCounter(Gap::kUnknownMemory) += count;
  } else if (const std::optional<FailedAccess> access = Interpret(record, context_)) {
    if (record.verdict != Verdict::kOtherAllocation) any_failure = true;
    Report(
        SiteOf(*access), [&] { return Describe(*access); }, count);
  }
}

bool MailboxReader::MustHaveFaulted(uint64_t address) const {
  if (IsUnmapped(address)) return true;
  return !reads_host_memory_ && !Shadow().Find(address) &&
         IsReadable(reinterpret_cast<void*>(address), 1).value_or(false);
}

void CollectKernelFindings() {
  ContextState::ForEach<MailboxReader>([](MailboxReader& reader) { reader.Collect(); });
}

void CountKernelFindings() {
  ContextState::ForEach<MailboxReader>(
      [](MailboxReader& reader) { reader.CollectWithExactCounts(); });
}

bool CollectKernelFindingsAfterFault() {
  bool explained = false;
  ContextState::ForEach<MailboxReader>(
      [&](MailboxReader& reader) { explained |= reader.ExplainFault(); });
  return explained;
}

bool AnyKernelHasFailed() { return any_failure.load(std::memory_order_relaxed); }

}  // namespace cudaguard
