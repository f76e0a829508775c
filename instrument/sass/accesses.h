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
};

// Nullopt for a form that we do not know, too.
std::optional<Access> AccessOf(Instruction instruction);

// What an asynchronous copy writes to shared memory; AccessOf gives what it reads.
std::optional<Access> DestinationOf(Instruction instruction);

// Whether it touches memory that the program indexes, besides what those two say.
bool HasUncheckedAccess(Instruction instruction);

// How many registers a load or store moves.
int RegistersMoved(Instruction instruction);

}  // namespace cudaguard::instrument::sass
