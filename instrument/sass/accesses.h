// Decodes which bytes an instruction touches.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "instrument/device/access_site.h"
#include "instrument/sass/instruction.h"

namespace cudaguard::instrument::sass {

// An operand of a warpgroup product, in shared memory.
struct Matrix {
  int rows = 0;
  bool is_transposed = false;
  int advance = 0;  // To add to its descriptor's start, which counts 16 bytes.
};

// `size` bytes at `scale` * `base` + `uniform_base` + `offset`.
struct Access {
  Space space = Space::kGlobal;
  int base = kZero;  // These two are pairs, except for shared memory.
  int uniform_base = kNoUniform;
  bool base_is_single = false;  // Only beside a uniform base.
  int scale = 1;                // Only for shared memory.
  int32_t offset = 0;
  int size = 0;
  int condition = kTrue;  // A predicate that must hold besides the guard.
  bool has_uniform_guard = false;
  bool writes = false;
  bool is_atomic = false;
  bool is_ordered = false;  // Atomic, volatile or the like.
  // Only for a tensor copy, whose "access" is its map: the uniform registers with its shared
  // address and its box's corner.
  int tile = kNoUniform, corner = kNoUniform, rank = 0;
  bool is_im2col = false;
  int im2col_offsets = kNoUniform;
  // The shared side of a tensor copy: the bytes of its box, which only the map says, are added.
  bool adds_box = false;
  // Only for a bulk copy: the uniform register whose lower half counts its units, and whether the
  // bytes of those are added.
  int length = kNoUniform;
  bool adds_length = false;
  // With rows, `uniform_base` holds its descriptor, and the address is that of its last byte.
  Matrix matrix;

  bool is_tensor_copy() const { return rank != 0; }
  bool is_bulk_copy() const { return length != kNoUniform; }
  bool is_matrix() const { return matrix.rows != 0; }
};

inline constexpr int kTensorMapBytes = 128, kMbarrierBytes = 8, kBulkUnitBytes = 16;

// Nullopt for a form that we do not know, too.
std::optional<Access> AccessOf(Instruction instruction);

// What an asynchronous copy writes to shared memory; AccessOf gives what it reads.
std::optional<Access> DestinationOf(Instruction instruction);

using Accesses = absl::InlinedVector<Access, 4>;

// For sm_90 alone: those of tensor copies, whose map comes first, of bulk copies, whose global
// side comes last, of dense warpgroup products, of asynchronous stores and on mbarriers. Empty for
// any other instruction.
Accesses HopperAccessesOf(Instruction instruction);

// Whether it says that a tensor map may have changed.
bool InvalidatesMap(Instruction instruction);

// Whether it touches memory that the program indexes, besides what the first two say.
bool HasUncheckedAccess(Instruction instruction);

// The N of a warpgroup product's shape.
int ColumnsOf(Instruction instruction);

// How many registers a load or store moves.
int RegistersMoved(Instruction instruction);

}  // namespace cudaguard::instrument::sass
