// The device functions that failed inline checks call. Their PTX is pasted into every rewritten
// module, however old, so they may use nothing newer than sm_35 offers.
#include "instrument/device/judge.h"

namespace cudaguard::instrument {
namespace {

struct DeviceMemory {
  static CUDAGUARD_DEVICE uint64_t Read(uint64_t address, bool coherent = false) {
    uint64_t value;
    if (coherent) {
      asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(value) : "l"(address));
    } else {
      asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(value) : "l"(address));
    }
    return value;
  }
};

CUDAGUARD_DEVICE uint64_t Parameter(uint32_t address) {
  uint64_t value;
  asm volatile("ld.param::entry.u64 %0, [%1];" : "=l"(value) : "r"(address));
  return value;
}

template <typename T>
CUDAGUARD_DEVICE volatile T& Global(uint64_t address) {
  return *static_cast<volatile T*>(__cvta_global_to_generic(address));
}

template <typename T>
CUDAGUARD_DEVICE auto* Atomic(volatile T& word) {
  if constexpr (sizeof(T) == 8) {
    return reinterpret_cast<unsigned long long*>(const_cast<T*>(&word));
  } else {
    return const_cast<T*>(&word);
  }
}

#define CUDAGUARD_SPECIAL_REGISTER(function, name)         \
  CUDAGUARD_DEVICE uint32_t function() {                   \
    uint32_t value;                                        \
    asm volatile("mov.u32 %0, %%" name ";" : "=r"(value)); \
    return value;                                          \
  }
CUDAGUARD_SPECIAL_REGISTER(DynamicSharedBytes, "dynamic_smem_size")
CUDAGUARD_SPECIAL_REGISTER(TotalSharedBytes, "total_smem_size")

CUDAGUARD_DEVICE uint64_t Nanoseconds() {
  uint64_t value;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(value));
  return value;
}

CUDAGUARD_DEVICE const void* Pointer(uint64_t address) {
  return reinterpret_cast<const void*>(address);
}

CUDAGUARD_DEVICE bool IsGlobal(uint64_t address) {
  uint32_t is_parameter;
  // The rewriter turns the second test into the first for targets that predate it.
  asm("{ .reg .pred a, b; isspacep.const a, %1; isspacep.param b, %1; or.pred a, a, b;"
      "selp.u32 %0, 1, 0, a; }"
      : "=r"(is_parameter)
      : "l"(address));
  return __isGlobal(Pointer(address)) && is_parameter == 0;
}

// A block's window in the generic space starts at a multiple of this.
constexpr uint64_t kWindowBytes = uint64_t{1} << 24;

class SlowPath {
 public:
  CUDAGUARD_DEVICE explicit SlowPath(volatile Frame& frame) : frame_(frame), in_(frame.inquiry) {}

  CUDAGUARD_DEVICE void Run() {
    frame_.denied = 0;
    if (Launch(offsetof(LaunchHeader, runtime)) == 0) return;
    ReadLaunch();
    CUDAGUARD_ROLLED
    for (in_.access = 0;; in_.access = in_.access + 1) {
      if (GroupSize() != kInactive && Size() != 0) {
        in_.verdict = JudgeAccess();
        if (in_.verdict != Verdict::kFine) Report();
      }
      if (descriptor().flags & kLastAccess) return;
      frame_.descriptor = frame_.descriptor + sizeof(AccessDescriptor);
    }
  }

 private:
  CUDAGUARD_DEVICE uint64_t Launch(int offset) const { return Parameter(frame_.launch + offset); }
  CUDAGUARD_DEVICE volatile Runtime& runtime() const {
    return Global<Runtime>(Launch(offsetof(LaunchHeader, runtime)));
  }
  CUDAGUARD_DEVICE uint64_t Setting(size_t offset) const {
    return DeviceMemory::Read(Launch(offsetof(LaunchHeader, runtime)) + offset);
  }
  CUDAGUARD_DEVICE const AccessDescriptor& descriptor() const {
    return *static_cast<const AccessDescriptor*>(__cvta_global_to_generic(frame_.descriptor));
  }
  CUDAGUARD_DEVICE volatile Group& group() const { return frame_.groups[descriptor().group]; }
  CUDAGUARD_DEVICE volatile Mailbox& mailbox() const {
    return Global<Mailbox>(Setting(offsetof(Runtime, mailbox)));
  }

  CUDAGUARD_DEVICE void ReadLaunch() {
    in_.sequences[0] = Launch(offsetof(LaunchHeader, sequence));
    in_.sequences[1] = Launch(offsetof(LaunchHeader, sequence));
    in_.tag = Launch(offsetof(LaunchHeader, tag));
    in_.stale = 0;
    if (Launch(offsetof(LaunchHeader, node)) == 0) return;
    volatile NodeState& node = Global<NodeState>(Launch(offsetof(LaunchHeader, node)));
    in_.stale = node.stale != 0;
    if (node.tag == 0) return;
    in_.sequences[0] = node.sequence;
    in_.tag = node.tag;
  }

  CUDAGUARD_DEVICE bool InBlamed() const {
    return in_.address >= in_.blamed.begin && in_.address < in_.end && in_.end <= in_.blamed.end;
  }
  CUDAGUARD_DEVICE void Blame(uint64_t begin, uint64_t end) {
    in_.blamed.begin = begin;
    in_.blamed.end = end;
  }

  CUDAGUARD_DEVICE uint64_t Widen(uint64_t stored) const {
    return descriptor().flags & kNarrow ? static_cast<int32_t>(stored)
                                        : static_cast<int64_t>(stored);
  }

  CUDAGUARD_DEVICE Verdict JudgeAccess() {
    in_.address = Widen(group().address) + descriptor().offset;
    if (descriptor().kind == BoundsKind::kParameter) {
      in_.root = Launch(descriptor().root_at);
      in_.given.begin = Launch(descriptor().bounds_at + offsetof(RootBounds, begin));
      in_.given.end = Launch(descriptor().bounds_at + offsetof(RootBounds, end));
    } else {
      in_.root = descriptor().kind > BoundsKind::kParameter ? group().root : 0;
      in_.given.begin = Widen(group().bounds.begin);
      in_.given.end = Widen(group().bounds.end);
    }
    // The word may start before a variable that is not aligned like one.
    const bool is_byte = descriptor().flags & kWordAroundByte;
    if (is_byte && in_.root - in_.address < 4) in_.address = in_.root;
    in_.end = in_.address + (is_byte ? 1 : Size());
    if (descriptor().kind >= BoundsKind::kParameter && in_.stale != 0) {
      in_.given.begin = 0;
      in_.given.end = 0;
    }
    Blame(in_.given.begin, in_.given.end);
    const Verdict verdict = JudgeRange();
    const bool carried_out = verdict == Verdict::kFine || verdict >= Verdict::kOtherAllocation;
    if (carried_out &&
        ((group().address + descriptor().offset) & (descriptor().alignment - 1)) != 0)
      return Verdict::kMisaligned;
    if (descriptor().kind != BoundsKind::kCached) return verdict;
    if (verdict == Verdict::kUnknownMemory) {
      // Else every access to the device heap would come here.
      constexpr uint64_t kPageBytes = uint64_t{2} << 20;
      group().bounds.begin = in_.address & -kPageBytes;
      group().bounds.end = (in_.address & -kPageBytes) + kPageBytes;
    } else if (verdict == Verdict::kFine) {
      group().bounds.begin = in_.blamed.begin;
      group().bounds.end = in_.blamed.end;
    }
    return verdict;
  }

  CUDAGUARD_DEVICE uint32_t GroupSize() const {
    return descriptor().flags & kHasSize ? group().size : 0;
  }
  CUDAGUARD_DEVICE uint32_t Size() const { return descriptor().size + GroupSize(); }

  CUDAGUARD_DEVICE Verdict JudgeRange() {
    const BoundsKind kind = descriptor().kind;
    if (InBlamed()) return Verdict::kFine;
    if (kind == BoundsKind::kGlobalVariable) return Verdict::kOutOfBounds;
    if (kind == BoundsKind::kShared) return Verdict::kSharedOutOfBounds;
    if (kind == BoundsKind::kLocal) return Verdict::kLocalOutOfBounds;
    if (descriptor().flags & kGenericAddress && !IsGlobal(in_.address)) return JudgeOnChip();
    return JudgeGlobal();
  }

  // A generic pointer that the analysis could not trace. It may have been moved anywhere, so an
  // array binds it only if it points at that array's first byte and the access lies beyond.
  CUDAGUARD_DEVICE Verdict JudgeOnChip() {
    const bool shared = __isShared(Pointer(in_.address));
    if (!(descriptor().flags & kHasArrays)) frame_.array_count = 0;
    CUDAGUARD_ROLLED
    for (uint32_t i = 0; i < frame_.array_count; ++i) {
      Blame(frame_.arrays[i].begin, frame_.arrays[i].end);
      if (in_.root != in_.blamed.begin || in_.address < in_.root) continue;
      if (InBlamed()) return Verdict::kFine;
      return shared ? Verdict::kSharedOutOfBounds : Verdict::kLocalOutOfBounds;
    }
    const uint64_t window = in_.address & -kWindowBytes;
    Blame(window, window + (shared ? TotalSharedBytes() + kReservedSharedBytes : kWindowBytes));
    if (!InBlamed() && shared) return Verdict::kSharedOutOfBounds;
    // Caching the whole window would blind later accesses through a pointer to an array.
    CUDAGUARD_ROLLED
    for (uint32_t i = 0; i < frame_.array_count; ++i) {
      if (in_.address < frame_.arrays[i].begin || in_.end > frame_.arrays[i].end) continue;
      Blame(frame_.arrays[i].begin, frame_.arrays[i].end);
    }
    return Verdict::kFine;
  }

  // Cached reads suffice to let an access pass. The first accusation of its kind needs a consistent
  // reading of the host's own table.
  CUDAGUARD_DEVICE Verdict JudgeGlobal() {
    constexpr uint32_t kAttempts = 64;
    const bool cached = descriptor().kind == BoundsKind::kCached;
    in_.table = Setting(cached ? offsetof(Runtime, table_copy) : offsetof(Runtime, table));
    in_.table_nodes = Setting(offsetof(Runtime, table_bytes)) / sizeof(TableNode);
    CUDAGUARD_ROLLED
    for (in_.coherent = 0; in_.coherent < kAttempts; in_.coherent = in_.coherent + 1) {
      const bool from_host = descriptor().kind != BoundsKind::kCached;
      in_.own.begin = from_host ? in_.given.begin : 0;
      in_.own.end = from_host ? in_.given.end : 0;
      in_.verdict = Judge<DeviceMemory>(in_).Decide();
      if (in_.coherent == 0) {
        if (in_.verdict == Verdict::kFine || FindTally(false) != nullptr) return in_.verdict;
        in_.table = runtime().table;
        in_.table_nodes = runtime().table_bytes / sizeof(TableNode);
      }
      __threadfence_system();
      const uint64_t version = Global<TableHeader>(in_.table).version;
      if (in_.coherent != 0 && version == in_.version && version % 2 == 0) return in_.verdict;
      in_.version = version;
      __threadfence_system();
    }
    Blame(0, 0);
    return Verdict::kUnknownMemory;
  }

  // Null if there is none, or no room for one.
  CUDAGUARD_DEVICE volatile Tally* FindTally(bool create) const {
    constexpr uint32_t kSlots = sizeof(Runtime::tallies) / sizeof(Tally), kProbes = 64;
    const uint32_t low = descriptor().site << 8 | static_cast<uint32_t>(in_.verdict);
    const uint64_t key = uint64_t{in_.tag} << 32 | low;
    const uint32_t first = (low * 0x9E3779B1u + in_.tag * 0x85EBCA6Bu) >> 16;
    CUDAGUARD_ROLLED
    for (uint32_t slot = first; slot != first + kProbes; ++slot) {
      volatile Tally& tally = runtime().tallies[slot % kSlots];
      uint64_t present = tally.key;
      if (present == 0 && !create) return nullptr;
      if (present == 0) present = atomicCAS(Atomic(tally.key), 0, key);
      if (present == 0 || present == key) return &tally;
    }
    return nullptr;
  }

  CUDAGUARD_DEVICE void Report() {
    if (in_.verdict < Verdict::kOtherAllocation)
      frame_.denied = frame_.denied | uint64_t{1} << in_.access;
    volatile Tally* tally = FindTally(true);
    if (tally == nullptr) {
      mailbox().overflowed = 1;
      return;
    }
    const uint64_t count = atomicAdd(Atomic(tally->count), 1) + 1;
    if (count == 1) return WriteRecord(*tally);
    if (tally->record == 0) return;
    if ((count & (count - 1)) == 0) mailbox().records[tally->record - 1].count = count;
    if (count % 1024 == 0 && in_.verdict < Verdict::kOtherAllocation) StopIfEndless(*tally);
  }

  CUDAGUARD_DEVICE void WriteRecord(volatile Tally& tally) {
    const uint32_t index = atomicAdd(Atomic(runtime().records_used), 1);
    if (index >= kMaxRecords) {
      mailbox().overflowed = 1;
      return;
    }
    volatile Record& record = mailbox().records[index];
    record.verdict = in_.verdict;
    record.tally = &tally - runtime().tallies;
    record.site = descriptor().site;
    record.tag = in_.tag;
    record.sequence = in_.sequences[0];
    record.address = in_.address;
    record.root = in_.root;
    record.bounds.begin = in_.blamed.begin;
    record.bounds.end = in_.blamed.end;
    record.count = 1;
    record.size = Size();
    record.block[0] = blockIdx.x;
    record.block[1] = blockIdx.y;
    record.block[2] = blockIdx.z;
    record.thread[0] = threadIdx.x;
    record.thread[1] = threadIdx.y;
    record.thread[2] = threadIdx.z;
    record.dynamic_shared_bytes = DynamicSharedBytes();
    __threadfence_system();
    record.ready = 1;
    tally.record = index + 1;
    __threadfence_system();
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

  volatile Frame& frame_;
  volatile Inquiry& in_;
};

}  // namespace

// Judges the accesses described in the Frame at that local address, and reports the bad ones.
extern "C" __device__ __noinline__ void __cudaguard_judge(uint32_t frame) {
  // Through a generic address, as local ones cannot be volatile.
  uint64_t generic;
  asm("cvta.local.u64 %0, %1;" : "=l"(generic) : "l"(uint64_t{frame}));
  SlowPath(*reinterpret_cast<volatile Frame*>(generic)).Run();
}

// The live pool block or allocation around `pointer`, from the device's copy of the table. This is
// how each thread fills its caches, so it is quick and never reports.
extern "C" __device__ __noinline__ RootBounds __cudaguard_probe(uint32_t launch, uint64_t pointer) {
  const uint64_t runtime = Parameter(launch + offsetof(LaunchHeader, runtime));
  if (runtime == 0) return {};
  const auto read = [](uint64_t address) { return DeviceMemory::Read(address); };
  const uint64_t table = read(runtime + offsetof(Runtime, table_copy));
  const uint32_t node_count = read(runtime + offsetof(Runtime, table_bytes)) / sizeof(TableNode);
  const uint64_t roots = read(table + offsetof(TableHeader, roots));
  uint32_t index = roots >> 32, next_root = roots;
  CUDAGUARD_ROLLED
  for (int steps = 0; steps < kMaxTableDepth; ++steps) {
    if (index == 0) {
      index = next_root;
      next_root = 0;
    }
    if (index == 0 || index >= node_count) break;
    const uint64_t node = table + uint64_t{index} * sizeof(TableNode);
    const uint64_t children = read(node + offsetof(TableNode, children));
    const bool lower = pointer < read(node + offsetof(TableNode, region_begin));
    const bool higher = pointer >= read(node + offsetof(TableNode, region_end));
    if (!lower && !higher) {
      const RootBounds bounds = {read(node + offsetof(TableNode, begin)),
                                 read(node + offsetof(TableNode, end))};
      if (read(node + offsetof(TableNode, freed_at)) == 0) return bounds;
      break;
    }
    index = lower ? children : children >> 32;
  }
  return {};
}

}  // namespace cudaguard::instrument
