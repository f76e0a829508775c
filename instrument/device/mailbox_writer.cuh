// Counts the access that an Inquiry describes, and tells the host of the first of its kind.
#pragma once

#include "instrument/device/intrinsics.cuh"

namespace cudaguard::instrument {

// How far the access goes outside `bounds`, as the exponent of the next power of two.
CUDAGUARD_DEVICE uint32_t ReachBits(const volatile Inquiry& in, const volatile RootBounds& bounds) {
  if (in.address < bounds.begin) return 64 - __clzll(bounds.begin - in.address - 1);
  return in.end <= bounds.end ? 0 : 64 - __clzll(in.end - bounds.end - 1);
}

// Fills in what the launch, whose LaunchHeader is at that parameter address, says of itself.
CUDAGUARD_DEVICE void ReadLaunch(uint32_t launch, volatile Inquiry& in) {
  in.sequences[0] = Parameter(launch + offsetof(LaunchHeader, sequence));
  in.sequences[1] = Parameter(launch + offsetof(LaunchHeader, sequence));
  in.tag = Parameter(launch + offsetof(LaunchHeader, tag));
  in.stale = 0;
  in.other_site = kNoSite;
  if (Parameter(launch + offsetof(LaunchHeader, node)) == 0) return;
  volatile NodeState& node = Global<NodeState>(Parameter(launch + offsetof(LaunchHeader, node)));
  in.stale = node.stale != 0;
  if (node.tag == 0) return;
  in.sequences[0] = node.sequence;
  in.tag = node.tag;
}

class MailboxWriter {
 public:
  CUDAGUARD_DEVICE explicit MailboxWriter(volatile Inquiry& inquiry) : in_(inquiry) {}

  // Whether this site and tag have had that verdict before.
  CUDAGUARD_DEVICE bool IsRepeat() const {
    if (in_.verdict == Verdict::kUnknownMemory) return UnknownKey() == Key();
    return FindTally(false) != nullptr;
  }

  CUDAGUARD_DEVICE void Post() {
    volatile Record* record = in_.verdict == Verdict::kUnknownMemory ? CountUnknown() : Count();
    if (record == nullptr) return;
    Fill(*record);
    __threadfence_system();
    record->ready = 1;
    if (in_.verdict == Verdict::kUnknownMemory) return __threadfence_system();
    volatile Tally& tally = runtime().tallies[record->tally];
    tally.record = record - mailbox().records + 1;
    PublishReach(tally);
  }

 private:
  CUDAGUARD_DEVICE volatile Runtime& runtime() const { return Global<Runtime>(in_.runtime); }
  CUDAGUARD_DEVICE volatile Mailbox& mailbox() const {
    return Global<Mailbox>(DeviceMemory::Read(in_.runtime + offsetof(Runtime, mailbox)));
  }

  CUDAGUARD_DEVICE uint32_t SiteAndVerdict() const {
    return in_.site << 8 | in_.denied << 7 | static_cast<uint32_t>(in_.verdict);
  }
  CUDAGUARD_DEVICE uint64_t Key() const { return uint64_t{in_.tag} << 32 | SiteAndVerdict(); }
  CUDAGUARD_DEVICE uint32_t Hash() const {
    return (SiteAndVerdict() * 0x9E3779B1u + in_.tag * 0x85EBCA6Bu) >> 16;
  }
  CUDAGUARD_DEVICE volatile uint64_t& UnknownKey() const {
    return runtime().unknown_keys[Hash() % kUnknownSlots];
  }

  // Records that may prove harmless must leave room for those that will fail the run.
  CUDAGUARD_DEVICE bool HasRoom() const {
    const bool fails_run = in_.verdict <= Verdict::kNeighbour && (in_.tag & kAcceptableTag) == 0;
    return runtime().records_used < (fails_run ? kMaxRecords : kMaxRecords / 4 * 3);
  }

  // Null if there is none, or no room for one.
  CUDAGUARD_DEVICE volatile Tally* FindTally(bool create) const {
    constexpr uint32_t kSlots = sizeof(Runtime::tallies) / sizeof(Tally), kProbes = 64;
    const uint64_t key = Key();
    const uint32_t first = Hash();
    CUDAGUARD_ROLLED
    for (uint32_t slot = first; slot != first + kProbes; ++slot) {
      volatile Tally& tally = runtime().tallies[slot % kSlots];
      uint64_t present = tally.key;
      if (present == 0 && !(create && HasRoom())) return nullptr;
      if (present == 0) present = atomicCAS(Atomic(tally.key), 0, key);
      if (present == 0 || present == key) return &tally;
    }
    return nullptr;
  }

  // These two return the record to fill in, if this access needs one.
  CUDAGUARD_DEVICE volatile Record* CountUnknown() {
    const uint64_t count = atomicAdd(Atomic(runtime().unknown_accesses), 1) + 1;
    if ((count & (count - 1)) == 0) mailbox().unknown_accesses = count;
    // Sites of one launch do not displace each other, as each record is a slow write to the host.
    const uint64_t resident = UnknownKey();
    if (resident >> 32 == in_.tag || atomicCAS(Atomic(UnknownKey()), resident, Key()) != resident)
      return nullptr;
    return &mailbox().unknown[Hash() % kUnknownSlots];
  }

  CUDAGUARD_DEVICE volatile Record* Count() {
    volatile Tally* tally = FindTally(true);
    if (tally == nullptr) return Overflow();
    const uint32_t reach_bits = ReachBits(in_, in_.blamed);
    if (reach_bits > tally->reach_bits) {
      atomicMax(Atomic(tally->reach_bits), reach_bits);
      PublishReach(*tally);
    }
    const uint64_t count = atomicAdd(Atomic(tally->count), 1) + 1;
    if (count == 1) return NewRecord(*tally);
    if (tally->record == 0) return nullptr;
    if ((count & (count - 1)) == 0) mailbox().records[tally->record - 1].count = count;
    if (count % 1024 == 0 && IsCertainError(in_.verdict) && (in_.tag & kAcceptableTag) == 0)
      StopIfEndless(*tally);
    return nullptr;
  }

  CUDAGUARD_DEVICE volatile Record* Overflow() {
    mailbox().overflowed = 1;
    return nullptr;
  }

  CUDAGUARD_DEVICE volatile Record* NewRecord(volatile Tally& tally) {
    const uint32_t index = atomicAdd(Atomic(runtime().records_used), 1);
    if (index >= kMaxRecords) return Overflow();
    volatile Record& record = mailbox().records[index];
    record.tally = &tally - runtime().tallies;
    record.reach_bits = tally.reach_bits;
    return &record;
  }

  // Writes to the host may overtake each other, so each writer makes sure that its value still
  // stands.
  CUDAGUARD_DEVICE void PublishReach(volatile Tally& tally) {
    CUDAGUARD_ROLLED
    for (uint32_t published = ~0u;;) {
      __threadfence_system();
      if (tally.record == 0 || tally.reach_bits == published) return;
      published = tally.reach_bits;
      mailbox().records[tally.record - 1].reach_bits = published;
    }
  }

  CUDAGUARD_DEVICE void Fill(volatile Record& record) const {
    record.verdict = in_.verdict;
    record.site = in_.site;
    record.tag = in_.tag;
    record.sequence = in_.sequences[0];
    record.address = in_.address;
    record.root = in_.root;
    record.bounds.begin = in_.blamed.begin;
    record.bounds.end = in_.blamed.end;
    record.landed.begin = in_.landed.begin;
    record.landed.end = in_.landed.end;
    record.size = in_.size;
    record.denied = in_.denied;
    record.dynamic_shared_bytes = DynamicSharedBytes();
    record.block[0] = blockIdx.x;
    record.block[1] = blockIdx.y;
    record.block[2] = blockIdx.z;
    record.thread[0] = threadIdx.x;
    record.thread[1] = threadIdx.y;
    record.thread[2] = threadIdx.z;
    record.other_site = in_.other_site;
    record.other_thread = in_.other_thread;
    record.block_shape[0] = blockDim.x;
    record.block_shape[1] = blockDim.y;
    record.mask = in_.mask;
    record.count = 1;
  }

  CUDAGUARD_DEVICE void StopIfEndless(volatile Tally& tally) {
    // Replays of a graph may share a sequence, so a pause in the failures starts the clock anew.
    constexpr uint64_t kPause = 250'000'000;
    const uint64_t now = Nanoseconds();
    const bool paused =
        static_cast<int64_t>(now - tally.last_failure) > static_cast<int64_t>(kPause);
    if (paused || tally.failing_launch != in_.sequences[0]) {
      tally.failing_since = now;
      __threadfence();
      tally.failing_launch = in_.sequences[0];
    }
    tally.last_failure = now;
    __threadfence();
    const int64_t patience = runtime().patience_ns;
    if (patience == 0 || static_cast<int64_t>(now - tally.failing_since) < patience) return;
    mailbox().records[tally.record - 1].stopped = 1;
    __threadfence_system();
    __trap();
  }

  volatile Inquiry& in_;
};

}  // namespace cudaguard::instrument
