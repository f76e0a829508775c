// The device functions that failed bounds tests call.
#include "instrument/device/mailbox_writer.cuh"
#include "instrument/device/observer.cuh"
#include "instrument/device/tensor_map.h"
#include "instrument/device/watcher.cuh"

namespace cudaguard::instrument {
namespace {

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

using Heap = HeapMap<DeviceMemory>;

// The live heap block, pool block or allocation, from the device's copy of the table.
CUDAGUARD_DEVICE RootBounds LiveBoundsAround(uint64_t pointer, uint64_t runtime) {
  const auto read = [](uint64_t address) { return DeviceMemory::Read(address); };
  const uint64_t heap = read(runtime + offsetof(Runtime, heap));
  const uint64_t lowest = ~read(runtime + offsetof(Runtime, heap_not_lowest));
  const uint64_t end = read(runtime + offsetof(Runtime, heap_end));
  const uint32_t entries = read(runtime + offsetof(Runtime, heap_entries));
  const bool has_large = read(runtime + offsetof(Runtime, heap_has_large)) != 0;
  if (heap != 0 && pointer >= lowest && pointer < end) {
    const HeapBlock block = Heap(heap, entries).Find(pointer, false, has_large);
    if (block.bounds.end != 0 && !block.is_freed) return block.bounds;
  }
  const uint64_t table = read(runtime + offsetof(Runtime, table_copy));
  const uint32_t node_count = read(runtime + offsetof(Runtime, table_bytes)) / sizeof(TableNode);
  const uint64_t roots = read(table + offsetof(TableHeader, roots));
  uint32_t& guess = *static_cast<uint32_t*>(__cvta_global_to_generic(
      runtime + offsetof(Runtime, guesses) + GuessOf(pointer) * sizeof(uint32_t)));
  uint32_t index = roots >> 32 != 0 ? roots >> 32 : guess, next_root = roots;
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
      if (next_root == 0) guess = index;
      if (read(node + offsetof(TableNode, freed_at)) == 0) return bounds;
      break;
    }
    index = lower ? children : children >> 32;
  }
  return {};
}

class SlowPath {
 public:
  CUDAGUARD_DEVICE explicit SlowPath(volatile Frame& frame) : frame_(frame), in_(frame.inquiry) {}

  CUDAGUARD_DEVICE void Run() {
    frame_.denied = 0;
    in_.runtime = Launch(offsetof(LaunchHeader, runtime));
    if (in_.runtime == 0) return;
    ReadLaunch(frame_.launch, in_);
    CUDAGUARD_ROLLED
    for (in_.access = 0;; in_.access = in_.access + 1) {
      if (GroupSize() != kInactive && Size() != 0) {
        ReadAccess();
        if (!IsReportedOverrun()) {
          in_.verdict = JudgeAccess();
          if (in_.verdict == Verdict::kFine && IsFromParameter()) watcher().Note(descriptor());
          if (in_.verdict != Verdict::kFine) Report();
        }
      }
      if (descriptor().flags & kLastAccess) return;
      frame_.descriptor = frame_.descriptor + sizeof(AccessDescriptor);
    }
  }

 private:
  CUDAGUARD_DEVICE uint64_t Launch(int offset) const { return Parameter(frame_.launch + offset); }
  CUDAGUARD_DEVICE volatile Runtime& runtime() const { return Global<Runtime>(in_.runtime); }
  CUDAGUARD_DEVICE uint64_t Setting(size_t offset) const {
    return DeviceMemory::Read(in_.runtime + offset);
  }
  CUDAGUARD_DEVICE const AccessDescriptor& descriptor() const {
    return *static_cast<const AccessDescriptor*>(__cvta_global_to_generic(frame_.descriptor));
  }
  CUDAGUARD_DEVICE volatile Group& group() const { return frame_.groups[descriptor().group]; }
  CUDAGUARD_DEVICE MailboxWriter mailbox() const { return MailboxWriter(in_); }

  CUDAGUARD_DEVICE Watcher watcher() const { return Watcher(frame_); }
  CUDAGUARD_DEVICE bool IsFromParameter() const {
    return descriptor().kind == BoundsKind::kParameter || descriptor().kind == BoundsKind::kCarried;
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

  CUDAGUARD_DEVICE void ReadAccess() {
    in_.site = descriptor().site;
    in_.size = Size();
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
    if (IsFromParameter()) watcher().WidenGivenBounds();
    if (descriptor().kind >= BoundsKind::kParameter && in_.stale != 0) {
      in_.given.begin = 0;
      in_.given.end = 0;
    }
    Blame(in_.given.begin, in_.given.end);
  }

  CUDAGUARD_DEVICE bool IsAligned() const {
    return ((group().address + descriptor().offset) & (descriptor().alignment - 1)) == 0;
  }
  CUDAGUARD_DEVICE bool IsAcceptable() const { return (in_.tag & kAcceptableTag) != 0; }

  // Equal for the overruns of one site and launch stack that leave the given bounds on one side by
  // about as much.
  CUDAGUARD_DEVICE uint64_t OverrunHash() const {
    constexpr uint64_t kOdd = 0x9E3779B97F4A7C15;
    const uint32_t reach = ReachBits(in_, in_.given) << 1 | (in_.address < in_.given.begin);
    uint64_t hash = (uint64_t{in_.tag} << 32 | in_.site << 8 | reach) * kOdd;
    hash = (hash ^ hash >> 32 ^ in_.given.begin) * kOdd;
    return (hash ^ hash >> 32 ^ in_.given.end) * kOdd | 1;
  }
  CUDAGUARD_DEVICE static size_t OffsetOfOverrun(uint64_t hash) {
    return offsetof(Runtime, reported_overruns) +
           (hash >> 40) % sizeof(Runtime::reported_overruns) / 8 * 8;
  }

  // Lets an overrun that may be accepted pass with no lookup, and uncounted, from the second on.
  CUDAGUARD_DEVICE bool IsReportedOverrun() const {
    if (!IsAcceptable() || InBlamed() || !IsAligned()) return false;
    const uint64_t hash = OverrunHash();
    return Setting(OffsetOfOverrun(hash)) == hash;
  }

  CUDAGUARD_DEVICE void RememberOverrun() {
    if (in_.blamed.begin != in_.given.begin || in_.blamed.end != in_.given.end) return;
    const uint32_t bits = ReachBits(in_, in_.given);
    const bool before = in_.address < in_.given.begin;
    const bool all_mapped = in_.mapped.begin <= in_.given.begin && in_.given.end <= in_.mapped.end;
    const uint64_t room =
        before ? in_.given.begin - in_.mapped.begin : in_.mapped.end - in_.given.end;
    if (!all_mapped || bits >= 32 || room >> bits == 0) return;
    const uint64_t hash = OverrunHash();
    DeviceMemory::Write(in_.runtime + OffsetOfOverrun(hash), hash);
  }

  CUDAGUARD_DEVICE Verdict JudgeAccess() {
    in_.found[0][0].state = Found::kNothing;
    in_.landed.begin = 0;
    in_.landed.end = 0;
    const Verdict verdict = JudgeRange();
    if (!IsAligned()) {
      in_.ground = Ground::kUnmapped;  // It would fault wherever it lies.
      return IsCertainError(verdict) ? verdict : Verdict::kMisaligned;
    }
    if (descriptor().kind != BoundsKind::kCached) return verdict;
    if (verdict == Verdict::kUnknownMemory) {
      // Else every access to that memory would come here.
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

  // `ground` is what lies from `begin` to `end`; all else may fault.
  CUDAGUARD_DEVICE void SetGround(uint64_t begin, uint64_t end, Ground ground) {
    in_.mapped.begin = begin;
    in_.mapped.end = end;
    const bool inside = in_.address >= begin && in_.address < in_.end && in_.end <= end;
    in_.ground = inside ? ground : Ground::kUnmapped;
  }

  CUDAGUARD_DEVICE Verdict SharedOutOfBounds() {
    const uint64_t window = in_.blamed.begin & -kWindowBytes;
    SetGround(window,
              window + TotalSharedBytes() + Setting(offsetof(Runtime, reserved_shared_bytes)),
              Ground::kLive);
    return Verdict::kSharedOutOfBounds;
  }

  CUDAGUARD_DEVICE Verdict JudgeRange() {
    const BoundsKind kind = descriptor().kind;
    if (InBlamed()) return Verdict::kFine;
    if (kind == BoundsKind::kGlobalVariable) {
      constexpr uint64_t kSmallestPage = 4096;
      SetGround(in_.given.begin & -kSmallestPage,
                (in_.given.end + kSmallestPage - 1) & -kSmallestPage, Ground::kUnused);
      return Verdict::kOutOfBounds;
    }
    if (kind == BoundsKind::kShared) return SharedOutOfBounds();
    if (kind == BoundsKind::kLocal) {
      SetGround(in_.given.begin - descriptor().root_at, in_.given.end + descriptor().bounds_at,
                Ground::kLive);
      return Verdict::kLocalOutOfBounds;
    }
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
      if (shared) return SharedOutOfBounds();
      SetGround(0, 0, Ground::kUnmapped);
      if (FindArrayAroundAddress()) in_.ground = Ground::kLive;
      Blame(frame_.arrays[i].begin, frame_.arrays[i].end);
      return Verdict::kLocalOutOfBounds;
    }
    const uint64_t window = in_.address & -kWindowBytes;
    Blame(window, window + (shared ? TotalSharedBytes() + kReservedSharedBytes : kWindowBytes));
    if (!InBlamed() && shared) return SharedOutOfBounds();
    // Caching the whole window would blind later accesses through a pointer to an array.
    FindArrayAroundAddress();
    return Verdict::kFine;
  }

  // Leaves it in `blamed`, if there is one.
  CUDAGUARD_DEVICE bool FindArrayAroundAddress() {
    CUDAGUARD_ROLLED
    for (uint32_t i = 0; i < frame_.array_count; ++i) {
      if (in_.address < frame_.arrays[i].begin || in_.end > frame_.arrays[i].end) continue;
      Blame(frame_.arrays[i].begin, frame_.arrays[i].end);
      return true;
    }
    return false;
  }

  // Cached reads suffice to let an access pass. The first accusation of its kind needs a consistent
  // reading of the host's own table.
  CUDAGUARD_DEVICE Verdict JudgeGlobal() {
    constexpr uint32_t kAttempts = 64;
    const bool cached = descriptor().kind == BoundsKind::kCached;
    in_.table = Setting(cached ? offsetof(Runtime, table_copy) : offsetof(Runtime, table));
    in_.table_nodes = Setting(offsetof(Runtime, table_bytes)) / sizeof(TableNode);
    in_.heap = runtime().heap;
    in_.heap_entries = Setting(offsetof(Runtime, heap_entries));
    CUDAGUARD_ROLLED
    for (in_.coherent = 0; in_.coherent < kAttempts; in_.coherent = in_.coherent + 1) {
      const bool from_host = descriptor().kind != BoundsKind::kCached;
      in_.own.begin = from_host ? in_.given.begin : 0;
      in_.own.end = from_host ? in_.given.end : 0;
      in_.verdict = Judge<DeviceMemory>(in_).Decide();
      if (in_.coherent == 0) {
        if (in_.verdict == Verdict::kFine) return in_.verdict;
        DecideDenial();
        if (mailbox().IsRepeat()) return in_.verdict;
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

  CUDAGUARD_DEVICE void DecideDenial() {
    in_.denied = IsDenied(in_.verdict, in_.ground, descriptor().flags & kAwaited, IsAcceptable());
  }

  CUDAGUARD_DEVICE void Report() {
    DecideDenial();
    if (in_.denied) {
      frame_.denied = frame_.denied | uint64_t{1} << in_.access;
    } else if (in_.verdict <= Verdict::kNeighbour) {
      if (descriptor().flags & kWrites) MarkWrittenOutside();
      if (IsAcceptable() && in_.verdict != Verdict::kUseAfterFree) RememberOverrun();
    }
    mailbox().Post();
  }

  // So that the host does not report the damaged canaries as a second bug.
  CUDAGUARD_DEVICE void MarkWrittenOutside() {
    const volatile Found& outer = in_.found[0][0];
    if (outer.state == Found::kNothing || outer.node == 0) return;
    if (in_.address >= outer.bounds.begin && in_.end <= outer.bounds.end) return;
    const uint64_t node =
        Setting(offsetof(Runtime, table)) + uint64_t{outer.node} * sizeof(TableNode);
    Global<TableNode>(node).written_outside = 1;
  }

  volatile Frame& frame_;
  volatile Inquiry& in_;
};

}  // namespace

// Judges the accesses described in the Frame at that local address, and reports the bad ones.
extern "C" __device__ __noinline__ void __cudaguard_judge(uint32_t frame) {
  SlowPath(Local<Frame>(frame)).Run();
}

// All threads of a block call this as they start, if the launch is sampled.
extern "C" __device__ __noinline__ void __cudaguard_observe_start(uint32_t frame, uint64_t sample) {
  Observer(Local<Frame>(frame)).Start(sample);
}

extern "C" __device__ __noinline__ void __cudaguard_observe(uint32_t frame, ObserverStep step) {
  Observer(Local<Frame>(frame)).Continue(step);
}

// Follows each malloc.
extern "C" __device__ __noinline__ void __cudaguard_heap_add(uint32_t frame, uint64_t pointer,
                                                             uint64_t size) {
  const uint64_t address = Parameter(Local<Frame>(frame).launch + offsetof(LaunchHeader, runtime));
  if (address == 0 || pointer == 0) return;
  volatile Runtime& runtime = Global<Runtime>(address);
  const uint64_t heap = runtime.heap;
  if (heap == 0) return;
  Heap(heap, runtime.heap_entries).Add(pointer, size);
  if (~pointer > runtime.heap_not_lowest) atomicMax(Atomic(runtime.heap_not_lowest), ~pointer);
  if (pointer + size > runtime.heap_end) atomicMax(Atomic(runtime.heap_end), pointer + size);
  if (Heap::IsLarge(size)) runtime.heap_has_large = 1;
  __threadfence();
}

// Comes before each free, and returns what to give to it.
extern "C" __device__ __noinline__ uint64_t __cudaguard_heap_remove(uint32_t frame_address,
                                                                    uint64_t pointer,
                                                                    uint32_t site) {
  volatile Frame& frame = Local<Frame>(frame_address);
  volatile Inquiry& in = frame.inquiry;
  in.runtime = Parameter(frame.launch + offsetof(LaunchHeader, runtime));
  if (in.runtime == 0 || pointer == 0) return pointer;
  const volatile Runtime& runtime = Global<Runtime>(in.runtime);
  const uint64_t heap_address = runtime.heap;
  if (heap_address == 0) return pointer;
  const Heap heap(heap_address, runtime.heap_entries);
  const HeapBlock block = heap.Find(pointer, true);
  if (block.bounds.end == 0) return pointer;
  if (!block.is_freed && block.bounds.begin == pointer) {
    heap.Remove(block.bounds, runtime.heap_forgets != 0);
    CUDAGUARD_ROLLED
    for (volatile RootBounds& kept : frame.kept) kept.end = 0;
    frame.last_found.end = 0;
    frame.has_freed = 1;
    __threadfence();
    return pointer;
  }
  in.verdict = block.bounds.begin == pointer ? Verdict::kDoubleFree : Verdict::kInvalidFree;
  in.address = pointer;
  in.end = pointer;
  in.root = pointer;
  in.blamed.begin = block.bounds.begin;
  in.blamed.end = block.bounds.end;
  in.site = site;
  in.size = 0;
  in.denied = 1;
  ReadLaunch(frame.launch, in);
  MailboxWriter(in).Post();
  return 0;
}

struct Box {
  uint64_t tensor;  // Its start.
  uint64_t reach;   // See ReachOfBox.
};

// `may_change` is set in modules that write maps.
extern "C" __device__ __noinline__ Box __cudaguard_tensor_box(const uint32_t* map,
                                                              uint32_t may_change, int32_t x,
                                                              int32_t y, int32_t z, int32_t u,
                                                              int32_t v) {
  const auto word = [&](int i) -> uint32_t {
    return may_change != 0 ? static_cast<const volatile uint32_t*>(map)[i] : map[i];
  };
  const uint64_t start = uint64_t{word(1)} << 32 | word(0);
  return {start, ReachOfBox(word, {x, y, z, u, v})};
}

// This is how each thread fills its caches, so it is quick and never reports. `hint` is the number
// of a Hint to leave the answer in, if it is below kHints.
extern "C" __device__ __noinline__ RootBounds __cudaguard_probe(uint32_t launch, uint64_t pointer,
                                                                uint32_t hint) {
  const uint64_t runtime = Parameter(launch + offsetof(LaunchHeader, runtime));
  if (runtime == 0) return {};
  const RootBounds bounds = LiveBoundsAround(pointer, runtime);
  const uint64_t size = bounds.end - bounds.begin;
  if (hint >= kHints || size - 1 >= UINT32_MAX ||
      Parameter(launch + offsetof(LaunchHeader, node)) != 0)
    return bounds;
  const uint64_t place = runtime + offsetof(Runtime, hints) + hint * sizeof(Hint);
  const uint64_t sequence = Parameter(launch + offsetof(LaunchHeader, sequence)) << 32;
  if (DeviceMemory::Read(place + offsetof(Hint, size)) >> 32 != sequence >> 32) {
    asm volatile("st.global.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(place), "l"(bounds.begin), "l"(sequence | size));
  }
  return bounds;
}

}  // namespace cudaguard::instrument
