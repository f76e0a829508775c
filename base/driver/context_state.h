// All that cudaguard keeps for one CUDA context. Each part of the checker adds what it needs as a
// ContextPart, which is made on first use and told when the context ends. Thread-safe.
//
// A green context is a partition of a primary context, whose memory and modules it shares, so it
// shares that one's state too.
#pragma once

#include <cuda.h>

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

namespace cudaguard {

// A subclass is constructed from the ContextState& that owns it.
class ContextPart {
 public:
  virtual ~ContextPart() = default;

  // The context has finished its work and is probably about to be destroyed. It can still be used.
  virtual void OnIdle() {}
  // The context is gone, with every stream, event and allocation that the driver made in it.
  virtual void OnDestroyed() {}
};

class ContextState : public std::enable_shared_from_this<ContextState> {
 public:
  using List = std::vector<std::shared_ptr<ContextState>>;

  // Made on first use. Null has a state too, for the calls that the driver is about to refuse.
  static std::shared_ptr<ContextState> Of(CUcontext context);
  static std::shared_ptr<ContextState> Current();
  // Null if there is none yet.
  static std::shared_ptr<ContextState> Find(CUcontext context);
  static std::shared_ptr<const List> All();

  // Visits the T of each context that has one.
  template <typename T, typename Visit>
  static void ForEach(Visit visit) {
    const std::shared_ptr<const List> all = All();
    for (const std::shared_ptr<ContextState>& state : *all) {
      if (T* part = state->FindPart<T>()) visit(*part);
    }
  }

  // Never that of a green context.
  CUcontext handle() const { return handle_; }
  // Unlike the handle, never used again.
  uint32_t serial() const { return serial_; }

  template <typename T>
  T& Part() {
    if (T* part = FindPart<T>()) return *part;
    Slot& slot = slots_.at(IndexOf<T>());
    std::call_once(slot.made, [&] { slot.part = new T(*this); });
    return static_cast<T&>(*slot.part);
  }

  // Null if there is none yet.
  template <typename T>
  T* FindPart() const {
    return static_cast<T*>(slots_.at(IndexOf<T>()).part.load());
  }

  void AddPartition(CUcontext green);
  void RemovePartition(CUcontext green);

  void NoteIdle();
  // From now on the handle means a new context. The parts last while anyone holds this state.
  void NoteDestroyed();

  ~ContextState();

 private:
  struct Slot {
    std::once_flag made;
    std::atomic<ContextPart*> part = nullptr;
  };

  ContextState(CUcontext handle, uint32_t serial) : handle_(handle), serial_(serial) {}

  template <typename T>
  static size_t IndexOf() {
    static const size_t index = kinds_of_part_++;
    return index;
  }

  static inline std::atomic<size_t> kinds_of_part_ = 0;

  const CUcontext handle_;
  const uint32_t serial_;
  std::array<Slot, 32> slots_;
};

// The context that work in `stream` runs in, which may be a green one. `stream` is not null.
CUcontext ContextOf(CUstream stream);
// Null if `green` is not valid.
CUcontext ContextOf(CUgreenCtx green);

}  // namespace cudaguard
