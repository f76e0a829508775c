#include "kernels/context_runtime.h"

#include <bit>
#include <memory>
#include <vector>

#include "base/driver/driver.h"
#include "base/driver/side_channel.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/options.h"
#include "instrument/device/heap_map.h"
#include "kernels/mailboxes.h"

namespace cudaguard {
namespace {

using instrument::Mailbox;
using instrument::NodeState;
using instrument::Runtime;

constexpr uint64_t kPatienceNanoseconds = 5'000'000'000;
constexpr uint64_t kNodeStatesAtOnce = 2048;

bool Pin(CUcontext context, void* memory, size_t bytes) {
  const OwnCallScope scope(context);
  return CUDAGUARD_DRIVER(cuMemHostRegister)(
             memory, bytes, CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP) ==
         CUDA_SUCCESS;
}

void Unpin(CUcontext context, void* memory) {
  const OwnCallScope scope(context);
  CUDAGUARD_DRIVER(cuMemHostUnregister)(memory);
}

bool SharesHostAddresses(CUcontext context) {
  const OwnCallScope scope(context);
  return DeviceAttribute(CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM,
                         CurrentDevice()) != 0;
}

// It differs from the host's under WSL2. 0 on failure.
uint64_t DeviceAddressOf(CUcontext context, void* pinned) {
  const OwnCallScope scope(context);
  CUdeviceptr address = 0;
  CUDAGUARD_DRIVER(cuMemHostGetDevicePointer)(&address, pinned, 0);
  return address;
}

// All contexts read the one table, but each piece stays pinned only as long as the context that
// pinned it lives.
class PinnedTable {
 public:
  // Returns how many bytes are pinned now.
  size_t Extend(CUcontext context, size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (bytes <= bytes_) return bytes_;
    if (!SharesHostAddresses(context)) {
      // A second piece would not follow the first on the device. Later entries stay unknown.
      constexpr size_t kOnlyPiece = size_t{16} << 20;
      if (bytes_ != 0) return bytes_;
      bytes = std::min(kOnlyPiece, Mirror().capacity());
    }
    if (Pin(context, Mirror().data() + bytes_, bytes - bytes_)) {
      pieces_.push_back({context, bytes_, bytes - bytes_});
      bytes_ = bytes;
    }
    return bytes_;
  }

  // `heir` is null when no context is left.
  void HandOver(CUcontext context, CUcontext heir, bool still_pinned) {
    const std::lock_guard lock(mutex_);
    for (Piece& piece : pieces_) {
      if (piece.context != context) continue;
      if (still_pinned) Unpin(context, Mirror().data() + piece.offset);
      piece.context = heir;
      if (heir != nullptr) Pin(heir, Mirror().data() + piece.offset, piece.bytes);
    }
    if (heir != nullptr) return;
    pieces_.clear();
    bytes_ = 0;
  }

 private:
  struct Piece {
    CUcontext context;
    size_t offset, bytes;
  };

  Mutex mutex_{LockRank::kPinnedTable};
  std::vector<Piece> pieces_;
  size_t bytes_ = 0;
};

}  // namespace

ContextRuntime::ContextRuntime(ContextState& context) : context_(context.handle()) {
  auto& reader = context.Part<MailboxReader>();
  if (reader.mailbox() == nullptr || !Pin(context_, reader.mailbox(), sizeof(Mailbox))) return;
  const auto runtime = std::make_unique<Runtime>();
  runtime->mailbox = DeviceAddressOf(context_, reader.mailbox());
  runtime->table_bytes = Immortal<PinnedTable>().Extend(context_, mirror_.bytes());
  runtime->table = runtime->table_copy = table_ = DeviceAddressOf(context_, mirror_.data());
  runtime->patience_ns = kPatienceNanoseconds;
  {
    const OwnCallScope scope(context_);
    runtime->reserved_shared_bytes =
        DeviceAttribute(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK, CurrentDevice());
  }
  const Transfer whole{Allocate(sizeof(Runtime)), runtime.get(), sizeof(Runtime)};
  if (runtime->mailbox == 0 || table_ == 0 || whole.device_address == 0 ||
      Upload(context_, {&whole, 1}) != CUDA_SUCCESS) {
    return;
  }
  address_ = whole.device_address;
  table_bytes_ = std::min(runtime->table_bytes, mirror_.bytes());
  reader.SetRuntime(address_);
}

CUcontext ContextRuntime::OtherContext() const {
  CUcontext other = nullptr;
  ContextState::ForEach<ContextRuntime>([&](const ContextRuntime& runtime) {
    if (&runtime != this) other = runtime.context_;
  });
  return other;
}

// Now, so that other contexts' kernels lose the table for as short a time as can be.
void ContextRuntime::OnIdle() {
  if (CUcontext heir = OtherContext()) HandOverTable(heir, true);
}

void ContextRuntime::OnDestroyed() { HandOverTable(OtherContext(), false); }

void ContextRuntime::HandOverTable(CUcontext heir, bool still_pinned) {
  Immortal<PinnedTable>().HandOver(context_, heir, still_pinned);
  ContextState::ForEach<ContextRuntime>([&](ContextRuntime& other) {
    if (&other != this) other.FollowTable();
  });
}

void ContextRuntime::FollowTable() {
  const uint64_t table = DeviceAddressOf(context_, mirror_.data());
  const std::lock_guard lock(mutex_);
  if (address_ == 0 || table == 0 || std::exchange(table_, table) == table) return;
  SetField(offsetof(Runtime, table), table);
  if (copy_ == 0) SetField(offsetof(Runtime, table_copy), table);
}

uint64_t ContextRuntime::Allocate(uint64_t bytes) const {
  const OwnCallScope scope(context_);
  CUdeviceptr address = 0;
  return CUDAGUARD_DRIVER(cuMemAlloc)(&address, bytes) == CUDA_SUCCESS ? address : 0;
}

void ContextRuntime::SetField(size_t offset, uint64_t value) {
  const Transfer field{address_ + offset, &value, sizeof(value)};
  Upload(context_, {&field, 1});
}

void ContextRuntime::Update(bool uses_table) {
  if (address_ == 0) return;
  const std::lock_guard lock(mutex_);
  const uint64_t wanted = mirror_.bytes();
  const uint64_t pinned = Immortal<PinnedTable>().Extend(context_, wanted);
  if (uses_table || copy_ != 0) UpdateCopy(pinned);
  if (table_bytes_ != wanted) SetField(offsetof(Runtime, table_bytes), pinned);
  table_bytes_ = wanted;
}

void ContextRuntime::UpdateCopy(uint64_t table_bytes) {
  const TableMirror::Changes changes = mirror_.ChangesSince(copy_version_);
  const bool moves = table_bytes > copy_capacity_;
  if (moves) {
    // Kernels may still be reading the old copy, so it stays.
    copy_capacity_ = std::bit_ceil(table_bytes);
    copy_ = Allocate(copy_capacity_);
    copy_bytes_ = 0;
  }
  std::vector<Transfer> transfers;
  const auto add = [&](uint64_t begin, uint64_t end) {
    if (begin < end) transfers.push_back({copy_ + begin, mirror_.data() + begin, end - begin});
  };
  for (const auto& [offset, size] : changes.ranges) {
    add(offset, std::min(offset + size, copy_bytes_));
  }
  add(copy_bytes_, table_bytes);
  if (copy_ != 0) Upload(context_, transfers);
  if (moves) SetField(offsetof(Runtime, table_copy), copy_ != 0 ? copy_ : table_);
  copy_bytes_ = table_bytes;
  copy_version_ = changes.version;
}

void ContextRuntime::MakeRoomForRecursion() {
  constexpr size_t kSlowPathBytes = 1024;
  const OwnCallScope scope(context_);
  const std::lock_guard lock(mutex_);
  size_t programs = 0;
  CUDAGUARD_DRIVER(cuCtxGetLimit)(&programs, CU_LIMIT_STACK_SIZE);
  if (programs == raised_stack_bytes_) return;
  for (size_t factor = 3; factor > 0; --factor) {
    const size_t wanted = factor * programs + kSlowPathBytes;
    if (CUDAGUARD_DRIVER(cuCtxSetLimit)(CU_LIMIT_STACK_SIZE, wanted) == CUDA_SUCCESS) break;
  }
  CUDAGUARD_DRIVER(cuCtxGetLimit)(&raised_stack_bytes_, CU_LIMIT_STACK_SIZE);
}

void ContextRuntime::PrepareHeap(bool calls_are_seen) {
  using Map = instrument::HeapMap<void>;
  constexpr uint64_t kFewestEntries = 1 << 16, kMostEntries = 1 << 23;
  if (address_ == 0 || heap_is_lost_) return;
  const std::lock_guard lock(mutex_);
  if (!calls_are_seen) {
    if (!heap_is_lost_.exchange(true) && has_heap_) SetField(offsetof(Runtime, heap), 0);
    return;
  }
  if (heap_is_lost_ || has_heap_.exchange(true)) return;
  // The size is fixed from this launch on.
  size_t heap_bytes = 0;
  const OwnCallScope scope(context_);
  CUDAGUARD_DRIVER(cuCtxGetLimit)(&heap_bytes, CU_LIMIT_MALLOC_HEAP_SIZE);
  const uint64_t entries =
      std::clamp(std::bit_ceil(heap_bytes / Map::kAlignment), kFewestEntries, kMostEntries);
  const uint64_t map = Allocate(Map::BytesFor(entries));
  std::vector<char> zeroes(Map::BytesFor(kFewestEntries));
  std::vector<Transfer> pieces;
  for (uint64_t done = 0; done < Map::BytesFor(entries); done += zeroes.size())
    pieces.push_back({map + done, zeroes.data(), zeroes.size()});
  if (map == 0 || Upload(context_, pieces) != CUDA_SUCCESS) return;
  SetField(offsetof(Runtime, heap_entries), entries);
  SetField(offsetof(Runtime, heap_forgets), heap_bytes > Map::HeapCoveredBy(entries) ? 1 : 0);
  SetField(offsetof(Runtime, heap), map);
}

void ContextRuntime::MakeRoomForSampling() {
  constexpr uint64_t kWordBytes = uint64_t{64} * instrument::kArenaUnitBytes, kWordsToSample = 2;
  const std::lock_guard lock(mutex_);
  if (address_ == 0 || std::exchange(has_arena_, true)) return;
  const bool checks_all =
      GetOptions().races == Sampling::kAll || GetOptions().uninitialized == Sampling::kAll;
  for (uint64_t words = checks_all ? instrument::kMostArenaWords : kWordsToSample; words != 0;
       words /= 2) {
    const uint64_t arena = Allocate(words * kWordBytes);
    if (arena == 0) continue;
    SetField(offsetof(Runtime, arena), arena);
    return SetField(offsetof(Runtime, arena_words), words);
  }
}

uint64_t ContextRuntime::NewNodeState() {
  const std::lock_guard lock(mutex_);
  if (free_node_states_.empty()) {
    std::vector<NodeState> zeroes(kNodeStatesAtOnce);
    const uint64_t bytes = zeroes.size() * sizeof(NodeState);
    const Transfer slab{Allocate(bytes), zeroes.data(), bytes};
    if (slab.device_address == 0 || Upload(context_, {&slab, 1}) != CUDA_SUCCESS) return 0;
    for (uint64_t offset = 0; offset < bytes; offset += sizeof(NodeState)) {
      free_node_states_.push_back(slab.device_address + offset);
    }
  }
  const uint64_t address = free_node_states_.front();
  free_node_states_.pop_front();
  return address;
}

// A replay may still be reading it, so it is the last to be used again.
void ContextRuntime::DeleteNodeState(uint64_t address) {
  const std::lock_guard lock(mutex_);
  free_node_states_.push_back(address);
}

}  // namespace cudaguard
