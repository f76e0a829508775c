// One array that a cuBLAS call touches, as plain data.
#pragma once

#include <cstdint>
#include <vector>

#include "blas/element.h"

namespace cudaguard::blas {

// A number under the name the caller knows it by. A constant has no name.
struct Term {
  const char* name = nullptr;
  int64_t value = 1;
};

enum class Layout : uint8_t {
  kMatrix,    // `rows` x `columns`, columns `step` apart.
  kRowMajor,  // The same in memory; what the caller calls rows are our `columns`.
  kTriangle,  // Square, and only one half is touched.
  kBand,      // A column holds `above` diagonals, then the main one, then `below` more.
  kPacked,    // One half of a square of order `columns`, without gaps.
  kVector,    // `columns` elements, `step` apart.
  kTiles,     // `columns` groups of tiles, `step` apart; `rows` is a lower bound on the last.
};

enum Trait : uint16_t {
  kWritten = 1 << 0,
  kOptional = 1 << 1,      // Null is allowed.
  kOnHost = 1 << 2,        // The CPU touches it, or a copy does.
  kCopied = 1 << 3,        // No kernel touches it: the driver refuses a pointer it cannot use.
  kPointerArray = 1 << 4,  // `address` holds one pointer per member of the batch.
  kExclusive = 1 << 5,     // An output that must not overlap an input or another of its members.
  kMayBeOutput = 1 << 6,   // An input that may be the output itself, for a call in place.
  kLowerBound = 1 << 7,    // The call may touch more than we know.
  kIndices = 1 << 8,       // The call computes addresses from its contents.
  kAlwaysLoaded = 1 << 9,  // Its kernels load it even when a factor on the device is 0.
};

// The scalar that multiplies an input. When it is zero the input is not read.
struct Factor {
  const char* name = nullptr;
  const void* host_value = nullptr;  // Null when it lives on the device.
  Element element;
};

struct Operand {
  const char* name = "";
  uint64_t address = 0;
  Element element;
  Layout layout = Layout::kVector;
  uint16_t traits = 0;
  Term rows, columns, step;
  Term below{nullptr, 0}, above{nullptr, 0};
  Term batch, stride{nullptr, 0};
  Term transpose{nullptr, 0};  // The argument that has exchanged rows and columns, or could.
  Factor factor;

  bool Is(Trait trait) const { return (traits & trait) != 0; }
};

using Operands = std::vector<Operand>;

}  // namespace cudaguard::blas
