// One clock for allocations, frees and launches, in the order the host issued them.
#pragma once

#include <atomic>
#include <cstdint>

namespace cudaguard {

using Sequence = uint64_t;

inline std::atomic<Sequence> last_sequence{0};

// Never 0.
inline Sequence NextSequence() { return last_sequence.fetch_add(1) + 1; }

}  // namespace cudaguard
