#include "kernels/recent_launches.h"

#include <array>
#include <atomic>
#include <bit>

namespace cudaguard {
namespace {

using Words = std::array<uint32_t, sizeof(LaunchShape) / sizeof(uint32_t)>;

struct Slot {
  std::atomic<Sequence> sequence;  // 0 while the words change.
  std::array<std::atomic<uint32_t>, Words().size()> words;
};

// More than the driver queues before it makes the host wait.
std::array<Slot, 4096> slots;

}  // namespace

void NoteLaunch(Sequence sequence, const LaunchShape& shape) {
  Slot& slot = slots[sequence % slots.size()];
  const auto words = std::bit_cast<Words>(shape);
  slot.sequence.store(0, std::memory_order_relaxed);
  for (size_t index = 0; index < words.size(); ++index) {
    slot.words[index].store(words[index], std::memory_order_release);
  }
  slot.sequence.store(sequence, std::memory_order_release);
}

std::optional<LaunchShape> RecallLaunch(Sequence sequence) {
  const Slot& slot = slots[sequence % slots.size()];
  Words words{};
  for (size_t index = 0; index < words.size(); ++index) words[index] = slot.words[index];
  if (slot.sequence != sequence) return std::nullopt;
  return std::bit_cast<LaunchShape>(words);
}

}  // namespace cudaguard
