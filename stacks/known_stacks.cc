#include "stacks/known_stacks.h"

#define UNW_LOCAL_ONLY
#include <libunwind.h>
#include <pthread.h>

namespace cudaguard {
namespace {

constexpr size_t kMostSlots = 1 << 18, kMostSeen = 1 << 15, kMostAtOneDepth = 64;

}  // namespace

KnownStacks::KnownStacks() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return;
  void* lowest = nullptr;
  pthread_attr_getstack(&attributes, &lowest, &bytes_);
  lowest_ = reinterpret_cast<uintptr_t>(lowest);
  pthread_attr_destroy(&attributes);
}

// Other frames may have their locals where a stack that differs had its return addresses.
[[gnu::no_sanitize("address", "thread")]] std::optional<uint64_t> KnownStacks::Find(
    void* const* innermost) {
  const auto alike = by_innermost_.find(innermost);
  if (alike == by_innermost_.end()) return std::nullopt;
  for (const Stack& stack : alike->second) {
    const Slot *slot = stack.slots.data(), *const end = slot + stack.slots.size();
    while (slot != end && *slot->place == slot->address) ++slot;
    if (slot == end) return stack.hash;
  }
  return std::nullopt;
}

void KnownStacks::Learn(void* const* innermost, std::span<void* const> addresses, uint64_t hash) {
  if (!IsOwn(innermost) || slots_ > kMostSlots) return;
  if (times_seen_.size() > kMostSeen) times_seen_.clear();
  uint8_t& times = times_seen_[hash ^ reinterpret_cast<uintptr_t>(innermost)];
  if (times == 2 || ++times != 2 || by_innermost_[innermost].size() == kMostAtOneDepth) return;
  unw_context_t context;
  unw_cursor_t cursor;
  if (unw_getcontext(&context) != 0 || unw_init_local(&cursor, &context) != 0) return;
  Stack stack{.hash = hash};
  while (stack.slots.size() < addresses.size() && unw_step(&cursor) > 0) {
    unw_word_t caller_sp = 0;
    unw_get_reg(&cursor, UNW_REG_SP, &caller_sp);
    void* const* place = reinterpret_cast<void* const*>(caller_sp) - 1;
    if (stack.slots.empty() && place < innermost) continue;
    // A signal's frame keeps its return address elsewhere.
    if (!IsOwn(place) || *place != addresses[stack.slots.size()]) return;
    stack.slots.push_back({place, *place});
  }
  if (stack.slots.size() != addresses.size() || addresses.empty()) return;
  slots_ += stack.slots.size();
  by_innermost_[innermost].push_back(std::move(stack));
}

}  // namespace cudaguard
