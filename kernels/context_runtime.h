// What checked kernels need in one context: the bounds table, its copy, and the mailbox.
//
// Unless it says otherwise, nothing waits for the program's work or disturbs a graph capture.
// Its device memory goes with the context. Thread-safe.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

#include "base/driver/context_state.h"
#include "base/mutex.h"
#include "instrument/device/abi.h"
#include "kernels/table_mirror.h"

namespace cudaguard {

class ContextRuntime : public ContextPart {
 public:
  explicit ContextRuntime(ContextState& context);
  void OnIdle() override;
  void OnDestroyed() override;

  // Of the instrument::Runtime; 0 if there was no memory for it.
  uint64_t address() const { return address_; }

  // Makes no driver call unless the table grew, or changed and the kernel reads its copy.
  void PrepareForLaunch(bool uses_table) {
    if (table_bytes_ != mirror_.bytes() || (uses_table && copy_version_ != mirror_.version())) {
      Update(uses_table);
    }
  }

  // Call before a recursive kernel runs, outside a capture. Checks make its frames larger, and the
  // driver cannot tell how much stack it needs. Waits for the device if it has to grow the stack.
  void MakeRoomForRecursion();

  // Call before a kernel runs that may call malloc or free. Once one does so unseen, the heap's
  // blocks are no longer known.
  void PrepareHeap(bool calls_are_seen);
  bool has_heap() const { return has_heap_; }

  // Call before a launch that has a Sample.
  void MakeRoomForSampling();

  // Device memory that goes with the context; 0 if there is none.
  uint64_t Allocate(uint64_t bytes) const;

  // Room for an instrument::NodeState, with any contents; 0 if there is no memory. Successive ones
  // tend to be adjacent.
  uint64_t NewNodeState();
  void DeleteNodeState(uint64_t address);

 private:
  static constexpr uint64_t kNoVersion = UINT64_MAX;

  CUcontext OtherContext() const;
  void HandOverTable(CUcontext heir, bool still_pinned);
  void FollowTable();
  void Update(bool uses_table);
  void UpdateCopy(uint64_t table_bytes);
  void SetField(size_t offset, uint64_t value);

  const CUcontext context_;
  TableMirror& mirror_ = Mirror();
  uint64_t address_ = 0;
  std::atomic<uint64_t> table_bytes_ = 0;
  std::atomic<uint64_t> copy_version_ = kNoVersion;

  std::atomic<bool> has_heap_ = false, heap_is_lost_ = false;
  Mutex mutex_{LockRank::kContextRuntime};  // Guards all below, and changes to the atomics.
  uint64_t table_ = 0;                      // The device's address of the host's table.
  uint64_t copy_ = 0;
  uint64_t copy_capacity_ = 0;
  uint64_t copy_bytes_ = 0;
  bool has_arena_ = false;
  size_t raised_stack_bytes_ = 0;
  std::deque<uint64_t> free_node_states_;
};

}  // namespace cudaguard
