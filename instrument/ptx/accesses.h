// Decodes which bytes an instruction touches.
#pragma once

#include <cstdint>
#include <optional>

#include "instrument/device/access_site.h"
#include "instrument/ptx/ptx.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {

// `size` + `size_scale` * `size_register` bytes at `base` + `offset`.
struct Access {
  const Operand* base = nullptr;
  int64_t offset = 0;
  Space space = Space::kGeneric;
  bool writes = false;
  bool is_atomic = false;
  uint32_t size = 0;
  Reg size_register = kNoReg;
  bool size_is_wide = false;  // That register has 64 bits.
  uint32_t size_scale = 1;
  uint32_t alignment = 1;
  const Operand* skipped_if = nullptr;  // A predicate, besides the instruction's guard.
  Reg skipped_if_zero = kNoReg;         // A 32-bit number.
  uint32_t lanes = 32;                  // Higher lanes' addresses are ignored.
};

struct Accesses {
  absl::InlinedVector<Access, 2> known;
  bool has_unknown = false;  // It may also touch memory in a way that we cannot check.
};

Accesses AccessesOf(const Statement& statement, const Values& values);

}  // namespace cudaguard::instrument
