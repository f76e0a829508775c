// Finds races and unwritten reads in the shared memory of a sampled block. See observation.h.
//
// Each access leaves its stamp, fences, and then looks at the others'. So of two that conflict at
// least one sees the other, in whatever order the warps run.
#pragma once

#include <cstddef>

#include "instrument/device/cells.h"
#include "instrument/device/intrinsics.cuh"
#include "instrument/device/mailbox_writer.cuh"
#include "instrument/device/slow_path.h"

namespace cudaguard::instrument {

class Observer {
 public:
  CUDAGUARD_DEVICE explicit Observer(volatile Frame& frame)
      : frame_(frame), me_(frame.observation) {}

  CUDAGUARD_DEVICE void Start(uint64_t sample) {
    reinterpret_cast<volatile uint64_t&>(me_.sample) = sample;
    if (RuntimeAddress() == 0 || !IsChosenBlock()) return;
    me_.thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const uint32_t place = Broadcast(me_.thread == 0 ? TakeUnits() : 0);
    if (place == 0) return;
    const uint64_t block = runtime().arena + uint64_t{place - 1} * kArenaUnitBytes;
    CUDAGUARD_ROLLED
    for (uint32_t at = me_.thread * 8; at < StateBytes(); at += Threads() * 8)
      DeviceMemory::Write(block + at, 0);
    __threadfence();
    __syncthreads();
    me_.block = block;
    me_.time = 1 << kWarpTimeBits;
    me_.accesses = 0;
    me_.copy_groups = 0;
    me_.verdict = Verdict::kFine;
  }

  CUDAGUARD_DEVICE void Continue(ObserverStep step) {
    if (me_.block == 0) return;
    bool leaves = step == ObserverStep::kLeave;
    if (!leaves) {
      leaves = me_.time >> kWarpTimeBits >= Stamp::kLastEpoch ||
               (me_.sample.budget != 0 && me_.accesses > me_.sample.budget);
      if (leaves) {
        state().is_incomplete = 1;
      } else if (FollowsMemory()) {
        ReadLog();
      }
    }
    if (me_.verdict != Verdict::kFine) Report();
    if (leaves) Leave();
  }

 private:
  CUDAGUARD_DEVICE uint64_t RuntimeAddress() const {
    return Parameter(frame_.launch + offsetof(LaunchHeader, runtime));
  }
  CUDAGUARD_DEVICE volatile Runtime& runtime() const { return Global<Runtime>(RuntimeAddress()); }
  CUDAGUARD_DEVICE volatile BlockState& state() const { return Global<BlockState>(me_.block); }
  CUDAGUARD_DEVICE bool Checks(uint32_t checks) const { return (me_.sample.checks & checks) != 0; }
  CUDAGUARD_DEVICE bool FollowsMemory() const {
    return Checks(Sample::kRaces | Sample::kUnwritten);
  }
  CUDAGUARD_DEVICE static uint32_t Threads() { return blockDim.x * blockDim.y * blockDim.z; }

  CUDAGUARD_DEVICE uint32_t Cells() const {
    return FollowsMemory() ? (TotalSharedBytes() + kReservedSharedBytes) >> me_.sample.cell_log : 0;
  }
  CUDAGUARD_DEVICE uint32_t StateBytes() const {
    return FollowsMemory() ? sizeof(BlockState) + Cells() * sizeof(Cell)
                           : offsetof(BlockState, awaited_copies);
  }
  // A power of two.
  CUDAGUARD_DEVICE uint32_t Units() const {
    return 1 << (32 - __clz((StateBytes() - 1) / kArenaUnitBytes));
  }
  CUDAGUARD_DEVICE uint64_t UnitBits(uint32_t first) const {
    return ~uint64_t{0} >> (64 - Units()) << first % 64;
  }

  CUDAGUARD_DEVICE bool IsChosenBlock() const {
    const uint32_t index = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    return Checks(Sample::kEveryBlock) || index == 0 || index == me_.sample.block ||
           index == gridDim.x * gridDim.y * gridDim.z - 1;
  }

  // One more than the first unit; 0 if there is no room.
  CUDAGUARD_DEVICE uint32_t TakeUnits() {
    // Not for ever, as the blocks that hold the arena may be waiting for this one.
    constexpr uint32_t kPatientTries = 1 << 17;
    const uint32_t all = runtime().arena_words * 64, step = Units();
    const uint32_t tries = step > 64 || all == 0         ? 0
                           : Checks(Sample::kEveryBlock) ? kPatientTries
                                                         : all / step;
    uint32_t first = (blockIdx.x + blockIdx.y * 131) * step;
    CUDAGUARD_ROLLED
    for (uint32_t i = 0; i < tries; ++i, first += step) {
      first &= all - 1;
      volatile uint64_t& word = runtime().arena_taken[first / 64];
      const uint64_t wanted = UnitBits(first);
      if ((word & wanted) != 0) continue;
      const uint64_t taken = atomicOr(Atomic(word), wanted) & wanted;
      if (taken == 0) return first + 1;
      atomicAnd(Atomic(word), ~wanted | taken);
    }
    atomicAdd(Atomic(runtime().blocks_without_room), 1);
    return 0;
  }

  // From thread 0. There is no shared memory to spare for it.
  CUDAGUARD_DEVICE static uint32_t Broadcast(uint32_t value) {
    CUDAGUARD_ROLLED
    for (uint32_t bit = 1; bit <= kMostArenaWords * 64; bit *= 2) {
      if (__syncthreads_or(value & bit)) value |= bit;
    }
    return value;
  }

  CUDAGUARD_DEVICE void Leave() {
    __threadfence();
    if (atomicAdd(Atomic(state().threads_done), 1) + 1 == Threads()) {
      const uint32_t first = (me_.block - runtime().arena) / kArenaUnitBytes;
      atomicAnd(Atomic(runtime().arena_taken[first / 64]), ~UnitBits(first));
    }
    me_.block = 0;
  }

  CUDAGUARD_DEVICE const SharedAccess& access() const {
    return *static_cast<const SharedAccess*>(__cvta_global_to_generic(frame_.descriptor));
  }
  CUDAGUARD_DEVICE bool Is(SharedAccess::Flag flag) const { return (access().flags & flag) != 0; }

  CUDAGUARD_DEVICE void SynchroniseWarp(uint32_t lanes) {
    __threadfence_block();
    __syncwarp(lanes);
    if ((me_.time & kLastWarpTime) != kLastWarpTime) me_.time = me_.time + 1;
  }

  CUDAGUARD_DEVICE void ReadLog() {
    const uint32_t lanes = __activemask() | OwnLaneBit();  // See RegionWriter::LanesInStep.
    CUDAGUARD_ROLLED
    for (auto* logged = reinterpret_cast<volatile LoggedAccess*>(&frame_.inquiry);; ++logged) {
      if (Is(SharedAccess::kWarpWide)) SynchroniseWarp(lanes);
      if (logged->address != kNotMade) Visit(logged->address & 0xff'ffff, logged->value);
      if (Is(SharedAccess::kWarpWide)) SynchroniseWarp(lanes);
      me_.accesses = me_.accesses + 1;
      if (Is(SharedAccess::kLast)) return;
      frame_.descriptor = frame_.descriptor + sizeof(SharedAccess);
    }
  }

  CUDAGUARD_DEVICE void Visit(uint32_t address, uint32_t value) {
    const uint32_t cell_log = me_.sample.cell_log;
    if ((address + access().size) >> cell_log > Cells()) return;
    const bool is_copy = Is(SharedAccess::kAsynchronous);
    const Stamp now(Is(SharedAccess::kNeverRaces) ? 0 : me_.time, me_.thread, access().site,
                    is_copy ? me_.copy_groups : value * 0x9E3779B1u >> 16,
                    is_copy ? Stamp::kAsynchronous : 0);
    uint32_t unwritten = 0;  // A bit for each byte.
    CUDAGUARD_ROLLED
    for (uint32_t offset = 0; offset < access().size; offset += 1 << cell_log) {
      const uint64_t cell =
          me_.block + sizeof(BlockState) + ((address + offset) >> cell_log) * sizeof(Cell);
      const Stamp writer =
          Is(SharedAccess::kWrites) ? Write(cell, now, address) : Read(cell, now, address);
      if (writer.bits() == 0) unwritten |= ((1 << (1 << cell_log)) - 1) << offset;
    }
    if (!Checks(Sample::kUnwritten)) return;
    const uint32_t bytes = access().element_bytes;
    CUDAGUARD_ROLLED
    for (uint32_t used = unwritten != 0 ? access().used_elements : 0; used != 0; used &= used - 1) {
      if ((~unwritten >> (__ffs(used) - 1) * bytes & (1u << bytes) - 1) == 0)
        Suspect(Verdict::kUnwrittenShared, address, Stamp(0));
    }
  }

  CUDAGUARD_DEVICE static Stamp Exchange(uint64_t address, Stamp stamp) {
    return Stamp(atomicExch(Atomic(Global<uint64_t>(address)), stamp.bits()));
  }

  // These two return the cell's last writer.
  CUDAGUARD_DEVICE Stamp Read(uint64_t cell, Stamp now, uint32_t address) {
    if (now.epoch() != 0) AddReader(cell, now);
    const Stamp writer(DeviceMemory::Read(cell + offsetof(Cell, writer)));
    if (now.epoch() == 0) return writer;
    if (writer.Is(Stamp::kAsynchronous)) {
      SuspectCopy(writer, now, address);
    } else if (!writer.Is(Stamp::kAgreed)) {
      Suspect(Conflict(writer, now), address, writer);
    }
    return writer;
  }

  CUDAGUARD_DEVICE static void AddReader(uint64_t cell, Stamp now) {
    Stamp first(DeviceMemory::Read(cell + offsetof(Cell, first_reader)));
    if (first.epoch() != now.epoch() ||
        (first.warp() == now.warp() && first.time() != now.time())) {
      // Whoever else got there meanwhile becomes the second.
      const Stamp displaced = Exchange(cell + offsetof(Cell, first_reader), now);
      first = now;
      now = displaced;
    }
    if (now.epoch() == first.epoch() && now.thread() != first.thread()) {
      const Stamp second(DeviceMemory::Read(cell + offsetof(Cell, second_reader)));
      if (second.epoch() != now.epoch() || second.warp() == first.warp())
        DeviceMemory::Write(cell + offsetof(Cell, second_reader), now.bits());
    }
    __threadfence_block();
  }

  CUDAGUARD_DEVICE Stamp Write(uint64_t cell, Stamp now, uint32_t address) {
    const Stamp before(DeviceMemory::Read(cell + offsetof(Cell, writer)));
    const auto agrees = [&](Stamp other) {
      return Is(SharedAccess::kValueUnknown) || other.value() == now.value();
    };
    // Writing what is there already changes nothing for anyone.
    const bool is_settled =
        before.bits() != 0 && before.epoch() != 0 && before.epoch() != now.epoch();
    if (is_settled && !Is(SharedAccess::kValueUnknown) && !before.Is(Stamp::kAsynchronous) &&
        agrees(before))
      return before;
    volatile uint64_t& word = Global<uint64_t>(cell + offsetof(Cell, writer));
    Stamp writer = before;
    CUDAGUARD_ROLLED
    for (;;) {
      const bool joins = now.epoch() != 0 && writer.epoch() == now.epoch() && agrees(writer) &&
                         (writer.thread() != now.thread() || writer.Is(Stamp::kAgreed));
      const uint64_t next = joins ? writer.bits() | Stamp::kAgreed : now.bits();
      const uint64_t found = atomicCAS(Atomic(word), writer.bits(), next);
      if (found == writer.bits() && (joins || now.epoch() == 0)) return writer;
      if (found == writer.bits()) break;
      writer = Stamp(found);
      // One that it conflicts with is enough, and a crowd need not take turns.
      if (now.epoch() == 0) return writer;
      if (writer.epoch() == now.epoch() && !agrees(writer) && writer.thread() != now.thread())
        break;
    }
    if (writer.Is(Stamp::kAsynchronous)) {
      if (!now.Is(Stamp::kAsynchronous)) SuspectCopy(writer, now, address);
    } else {
      Suspect(Conflict(writer, now), address, writer);
    }
    __threadfence_block();
    CUDAGUARD_ROLLED
    for (size_t field = offsetof(Cell, first_reader); field < sizeof(Cell); field += 8) {
      const Stamp reader(DeviceMemory::Read(cell + field));
      Suspect(Conflict(reader, now), address, reader);
    }
    return writer;
  }

  CUDAGUARD_DEVICE void SuspectCopy(Stamp copy, Stamp now, uint32_t address) {
    // Of several threads that copy the same bytes, any one's wait will do.
    if (!copy.Is(Stamp::kAgreed) && !IsComplete(copy, state().awaited_copies[copy.thread()], now))
      Suspect(Verdict::kCopyNotAwaited, address, copy);
  }

  CUDAGUARD_DEVICE void Suspect(Verdict verdict, uint32_t address, Stamp other) {
    if (verdict == Verdict::kFine || (me_.verdict != Verdict::kFine && me_.verdict <= verdict))
      return;
    const bool needs_all_threads =
        verdict == Verdict::kUnwrittenShared || verdict == Verdict::kCopyNotAwaited;
    if (needs_all_threads && state().is_incomplete != 0) return;
    if (verdict != Verdict::kUnwrittenShared &&
        !Checks(verdict == Verdict::kRaceInWarp ? Sample::kRacesInWarps : Sample::kRaces))
      return;
    me_.verdict = verdict;
    me_.site = access().site;
    // The sites of one kernel are near each other.
    me_.other_site = other.bits() == 0
                         ? kNoSite
                         : access().site + static_cast<int16_t>(other.site() - access().site);
    me_.other_thread = other.thread();
    me_.address_or_mask = address;
    me_.size = access().size;
  }

  CUDAGUARD_DEVICE void Report() {
    volatile Inquiry& in = frame_.inquiry;
    const bool is_about_memory = me_.verdict != Verdict::kDifferentBarriers &&
                                 me_.verdict != Verdict::kMaskOmitsCaller &&
                                 me_.verdict != Verdict::kAbsentLane;
    in.verdict = me_.verdict;
    me_.verdict = Verdict::kFine;
    if (!is_about_memory && !Checks(Sample::kBarriers)) return;
    in.runtime = RuntimeAddress();
    ReadLaunch(frame_.launch, in);
    in.site = me_.site;
    in.other_site = me_.other_site;
    in.other_thread = me_.other_thread;
    in.mask = me_.address_or_mask;
    in.size = is_about_memory ? me_.size : 0;
    in.address = is_about_memory ? me_.address_or_mask : 0;
    in.end = in.address;
    in.blamed.begin = in.address;
    in.blamed.end = in.address;
    in.denied = 0;
    MailboxWriter(in).Post();
  }

  volatile Frame& frame_;
  volatile Observation& me_;
};

}  // namespace cudaguard::instrument
