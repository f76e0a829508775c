// Decodes which bytes an instruction touches.
#pragma once

#include <cstdint>
#include <optional>

#include "instrument/device/access_site.h"
#include "instrument/sass/instruction.h"

namespace cudaguard::instrument::sass {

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
  bool writes = false;
  bool is_atomic = false;
  bool is_ordered = false;  // Atomic, volatile or the like.
  // Only for a tensor copy, whose "access" is its map: the uniform registers with its box's corner.
  int corner = kNoUniform, rank = 0;

  bool is_tensor_copy() const { return rank != 0; }
};

inline constexpr int kTensorMapBytes = 128;

// Nullopt for a form that we do not know, too.
std::optional<Access> AccessOf(Instruction instruction);

// What an asynchronous copy writes to shared memory; AccessOf gives what it reads.
std::optional<Access> DestinationOf(Instruction instruction);

// For sm_90 alone. Nullopt for im2col copies. Their guard is a uniform predicate.
std::optional<Access> TensorCopyOf(Instruction instruction);

// Whether it touches memory that the program indexes, besides what those two say.
bool HasUncheckedAccess(Instruction instruction);

// How many registers a load or store moves.
int RegistersMoved(Instruction instruction);

}  // namespace cudaguard::instrument::sass
