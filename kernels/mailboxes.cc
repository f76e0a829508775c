#include "kernels/mailboxes.h"

#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstring>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/driver/side_channel.h"
#include "base/mutex.h"
#include "base/readable.h"
#include "kernels/kernel_finding.h"
#include "kernels/modules/refusal.h"
#include "kernels/sampled_finding.h"
#include "kernels/sightings.h"
#include "kernels/table_mirror.h"
#include "kernels/unwritten_memory.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"
#include "stacks/stack_depot.h"
#include "timeline/blame.h"
#include "timeline/streams.h"
#include "timeline/suspects.h"

namespace cudaguard {
namespace {

using instrument::Record;
using instrument::Verdict;

// A crash handler may find the lock held by the very thread it interrupted.
constexpr std::chrono::seconds kLongestLockWait{10};

std::atomic<bool> any_failure{false};

// The device writes these words at any time.
template <typename T>
T Load(const T& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

// The device goes on writing from `count` on in a record that is ready; the rest stays.
Record Snapshot(const Record& live) {
  Record record{};
  std::memcpy(&record, &live, offsetof(Record, count));
  record.count = Load(live.count);
  record.reach_bits = Load(live.reach_bits);
  record.stopped = Load(live.stopped);
  return record;
}

bool MayBeMeant(Verdict verdict) {
  return verdict == Verdict::kOtherAllocation || verdict == Verdict::kEdgeOfOtherAllocation;
}

// A pointer that is meant for another allocation, such as a one-based one, reaches that one's first
// or last element, and nothing in between. An overrun comes through the redzone, or lands anywhere.
bool IsMeant(const Record& doubt, std::span<const Record> all) {
  bool at_edge = false;
  for (const Record& other : all) {
    if (other.tag != doubt.tag) continue;
    if (other.site == doubt.site && other.verdict != Verdict::kFine &&
        other.verdict <= Verdict::kNeighbour)
      return false;
    // A stencil reads the edge at one of its sites only.
    at_edge |= other.verdict == Verdict::kEdgeOfOtherAllocation &&
               (other.site == doubt.site || other.landed.begin == doubt.landed.begin);
  }
  return at_edge;
}

// NVIDIA's libraries load whole vectors where only their first elements are needed.
bool IsWithinLastVector(const Record& record) {
  constexpr uint64_t kVectorBytes = 16;
  return record.verdict == Verdict::kOutOfBounds &&
         record.address >= record.bounds.begin / kVectorBytes * kVectorBytes &&
         record.address < record.bounds.end && record.size > 1 && record.denied == 0;
}

// The device reads a copy of the table that the host may be changing. `address` is what it looked
// up.
bool IsConfirmed(const Record& record, uint64_t address) {
  const std::optional<Allocation> landed =
      Mirror().Recall(record.landed.begin, record.landed.end, record.sequence);
  if (!landed || address < landed->region_begin() || address >= landed->region_end()) return false;
  return record.verdict == Verdict::kUseAfterFree
             ? landed->freed() && landed->freed_at <= record.sequence
             : !landed->Holds(record.address, record.size);
}

// A library may count on the slack around what it has made for itself, and no caller is to blame.
bool IsLibrarysOwnAffair(const Record& record, const LaunchSite& launch, bool writes) {
  if (record.tally == instrument::kNoSite || record.denied != 0 ||
      (writes && record.verdict != Verdict::kOutOfBounds))
    return false;
  const std::optional<Allocation> own =
      Mirror().Recall(record.bounds.begin, record.bounds.end, record.sequence);
  return own && own->of_library &&
         (launch.module->of_library || PassesThroughNvidiaLibrary(launch.stack));
}

Record RecordOf(const instrument::Sighting& sighting) {
  const std::optional<LaunchSite> launch = LaunchSiteOf(sighting.tag);
  if (!launch || !launch->kernel->patches) return {};
  const instrument::Patches::Site* site = FindSite(*launch->kernel->patches, sighting);
  if (site == nullptr) return {};
  Record record = JudgeSighting(sighting, *launch->kernel->patches, *site);
  if (IsLibrarysOwnAffair(record, *launch, site->writes)) record.verdict = Verdict::kUnknownMemory;
  const bool rests_on_table =
      record.tally == instrument::kNoSite && record.denied == 0 &&
      (record.verdict == Verdict::kOutOfBounds || record.verdict == Verdict::kUseAfterFree);
  if (rests_on_table && !IsConfirmed(record, sighting.address)) return {};
  return launch->module->of_library && !site->writes && IsWithinLastVector(record) ? Record()
                                                                                   : record;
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
  if (mailbox_ == nullptr) return {};
  if (Load(mailbox_->records[0].ready) == 0 && Load(mailbox_->unknown_accesses) == 0 &&
      Load(mailbox_->sightings[0].ready) == 0)
    return {};
  std::unique_lock lock(mutex_, kLongestLockWait);
  if (!lock) return lock;
  while (counted_.size() < instrument::kMaxRecords &&
         Load(mailbox_->records[counted_.size()].ready) != 0) {
    const Verdict verdict = mailbox_->records[counted_.size()].verdict;
    if (verdict < Verdict::kUnknownMemory && verdict != Verdict::kSharedOutOfBounds &&
        verdict != Verdict::kLocalOutOfBounds)
      NoteStrayAccess();
    if (MayBeMeant(verdict) || verdict >= Verdict::kRaceInWarp) {
      doubts_.push_back(counted_.size());
      has_doubts_ = true;
    }
    counted_.push_back(0);
  }
  for (size_t index = 0; index < counted_.size(); ++index) {
    RaiseCount(index, std::max<uint64_t>(1, Load(mailbox_->records[index].count)));
  }
  CollectSightings();
  CountUnknown(Load(mailbox_->unknown_accesses));
  if (Load(mailbox_->overflowed) != 0 || sighted_.size() == instrument::kMaxSightings) {
    GapCounter(Gap::kTooManyKernelFindings, absl::StrCat(instrument::kMaxSightings)) = 1;
  }
  return lock;
}

void MailboxReader::Collect() { LockAndCollect(); }

void MailboxReader::Settle() {
  if (const std::unique_lock lock = LockAndCollect()) SettleDoubts();
}

// A read that comes too early also finds nothing written, and a missing barrier also lets the lanes
// of a warp race.
bool MailboxReader::IsExplainedByRace(const instrument::Record& record) const {
  if (record.verdict != Verdict::kUnwrittenShared && record.verdict != Verdict::kRaceInWarp)
    return false;
  return std::ranges::any_of(
      std::span(mailbox_->records, counted_.size()), [&](const instrument::Record& other) {
        const bool is_worse =
            other.verdict == Verdict::kRace || other.verdict == Verdict::kCopyNotAwaited ||
            other.verdict == Verdict::kDifferentBarriers ||
            other.verdict == Verdict::kSharedOutOfBounds ||
            (other.verdict == Verdict::kRaceInWarp && record.verdict == Verdict::kUnwrittenShared);
        return other.tag == record.tag && is_worse;
      });
}

void MailboxReader::SettleDoubts() {
  const std::span<const instrument::Record> all(mailbox_->records, counted_.size());
  for (const size_t index : std::exchange(doubts_, {})) {
    if (IsExplainedByRace(all[index]) ||
        (all[index].verdict == Verdict::kUnwritten && MayHaveUnseenWriter())) {
      counted_[index] = UINT64_MAX;
    } else if (MayBeMeant(all[index].verdict) && IsMeant(all[index], all)) {
      ++GapCounter(Gap::kOtherAllocationMeant);
      counted_[index] = UINT64_MAX;
    } else {
      RaiseCount(index, std::max<uint64_t>(1, Load(all[index].count)));
    }
  }
  for (; sighted_settled_ < sighted_.size(); ++sighted_settled_) {
    const instrument::Record& record = sighted_[sighted_settled_];
    if (!MayBeMeant(record.verdict)) continue;
    if (IsMeant(record, sighted_)) {
      ++GapCounter(Gap::kOtherAllocationMeant);
    } else {
      ReportRecord(record, 1);
    }
  }
  has_doubts_ = false;
}

void MailboxReader::CollectSightings() {
  while (sighted_.size() < instrument::kMaxSightings &&
         Load(mailbox_->sightings[sighted_.size()].ready) != 0) {
    const instrument::Record& record =
        sighted_.emplace_back(RecordOf(mailbox_->sightings[sighted_.size()]));
    if (record.verdict == Verdict::kFine && record.tag != 0 && record.size == 0) {
      last_call_ = record;
      continue;
    }
    NoteStrayAccess();
    if (MayBeMeant(record.verdict)) {
      has_doubts_ = true;
    } else if (record.verdict == Verdict::kUnknownMemory) {
      ++GapCounter(Gap::kUnknownMemory);
    } else if (record.verdict != Verdict::kFine) {
      ReportRecord(record, 1);
    }
  }
}

void MailboxReader::CountUnknown(uint64_t accesses) {
  if (accesses <= unknown_counted_) return;
  GapCounter(Gap::kUnknownMemory) += accesses - std::exchange(unknown_counted_, accesses);
}

void MailboxReader::CollectWithExactCounts() {
  const std::unique_lock lock = LockAndCollect();
  if (!lock) return;
  SettleDoubts();
  const auto runtime = std::make_unique<instrument::Runtime>();
  const Transfer all{runtime_, runtime.get(), sizeof(*runtime)};
  if (Download(context_.handle(), {&all, 1}) != CUDA_SUCCESS) return;
  CountUnknown(runtime->unknown_accesses);
  GapCounter(Gap::kNoRoomToSample) += runtime->blocks_without_room - blocks_without_room_;
  blocks_without_room_ = runtime->blocks_without_room;
  for (size_t index = 0; index < counted_.size(); ++index) {
    const uint32_t tally = mailbox_->records[index].tally % std::size(runtime->tallies);
    RaiseCount(index, runtime->tallies[tally].count);
  }
}

bool MailboxReader::ExplainFault() {
  const std::unique_lock lock = LockAndCollect();
  if (!lock) return false;
  SettleDoubts();
  bool explained = false;
  for (size_t index = 0; index < counted_.size(); ++index) {
    const std::optional<FailedAccess> access =
        Interpret(Snapshot(mailbox_->records[index]), context_);
    if (!access || access->record.stopped == 0) continue;
    if (!fault_explained_) Notice(DescribeStop(*access));
    explained = true;
  }
  std::vector<instrument::Record> unchecked = sighted_;
  unchecked.insert(unchecked.end(), std::begin(mailbox_->unknown), std::end(mailbox_->unknown));
  for (instrument::Record record : unchecked) {
    explained |= record.verdict == Verdict::kSharedOutOfBounds && record.denied == 0;
    if (record.verdict != Verdict::kUnknownMemory || !MustHaveFaulted(record.address)) continue;
    record.verdict = Verdict::kWildPointer;
    record.stopped = 1;
    if (!fault_explained_) ReportRecord(record, 1);
    explained = true;
  }
  return fault_explained_ = explained;
}

bool MailboxReader::ExplainAssert() {
  if (mailbox_ == nullptr) return false;
  const std::unique_lock lock = LockAndCollect();
  const instrument::FailedAssert told = mailbox_->failed_assert;
  const std::optional<FailedAccess> call = Interpret(
      told.tag != 0
          ? instrument::Record{.site = told.site, .tag = told.tag, .sequence = told.sequence}
          : last_call_.value_or(instrument::Record()),
      context_);
  if (!call) return false;
  // A call in a launch that went on to finish was another function's, such as printf.
  const auto is_that_launch = [&](const Suspect& suspect) {
    return suspect.candidate &&
           (suspect.launch.nodes != nullptr || suspect.launch.sequence == call->record.sequence);
  };
  if (told.tag == 0 && std::ranges::none_of(SuspectsOfFault(), is_that_launch)) return false;
  Report({Kind::kDeviceAssert, call->launch.stack}, [&] {
    Finding finding = DescribeLaunchOf(*call);
    finding.kernel->block = finding.kernel->thread = std::nullopt;
    DescribeAssert("kernel " + NameWithoutSignature(call->launch.kernel->name), finding);
    return finding;
  });
  return true;
}

void MailboxReader::RaiseCount(size_t index, uint64_t count) {
  if (count <= counted_[index] || std::ranges::binary_search(doubts_, index)) return;
  ReportRecord(Snapshot(mailbox_->records[index]), count - std::exchange(counted_[index], count));
}

void MailboxReader::ReportRecord(const instrument::Record& record, uint64_t count) {
  const std::optional<FailedAccess> access = Interpret(record, context_);
  if (!access) return;
  if (IsFromObserver(record.verdict)) return ReportObserved(*access, count);
  const auto describe = [&] { return Describe(*access); };
  if (Report(SiteOf(*access), describe, count) == Outcome::kReported &&
      record.verdict != Verdict::kUnwritten)
    any_failure = true;
  // Patched code carries out a write that does not fault.
  if (access->launch.kernel->patches && access->site.writes) {
    if (const auto beside = Shadow().FindOuter(record.address))
      Mirror().NoteWrittenOutside(*beside);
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

void SettleKernelFindings() {
  const std::shared_ptr<const ContextState::List> all = ContextState::All();
  for (const std::shared_ptr<ContextState>& context : *all) {
    auto* reader = context->FindPart<MailboxReader>();
    if (reader != nullptr && reader->has_doubts() && PendingWork(context->handle()).empty()) {
      reader->Settle();
    }
  }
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

bool ReportFailedAssert() {
  bool reported = false;
  ContextState::ForEach<MailboxReader>(
      [&](MailboxReader& reader) { reported |= reader.ExplainAssert(); });
  return reported;
}

bool AnyKernelHasFailed() { return any_failure.load(std::memory_order_relaxed); }

}  // namespace cudaguard
