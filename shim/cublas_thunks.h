// Entry points that fit any cuBLAS signature, in place of 700 typed wrappers per library.
// x86-64 System V only. Thread-safe.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace cudaguard {

// A call as the caller made it. The entry point's assembly knows this layout.
struct RawCall {
  std::array<uint64_t, 6> registers;
  // The first four floating-point arguments; on return, the first two are the result.
  std::array<double, 4> floats;
  const uint64_t* stack;
  uint64_t result;

  uint64_t Word(size_t position) const {
    return position < registers.size() ? registers[position] : stack[position - registers.size()];
  }

  // Calls `function` with `words` and the floating-point arguments, and keeps what it returns.
  void Forward(void* function, const std::array<uint64_t, 24>& words, bool returns_floating_point);
};

using RawHandler = void (*)(const void* context, RawCall& call);

// A function that passes its calls to `handler`, or null once there are none left.
void* NewThunk(RawHandler handler, const void* context);

}  // namespace cudaguard
