#include "instrument/sass/accesses.h"

#include <algorithm>
#include <array>

namespace cudaguard::instrument::sass {
namespace {

constexpr std::array kBytes = {1, 1, 2, 2, 4, 8, 16, 16};
constexpr std::array kIntegerAtomicBytes = {4, 4, 8, 8, 16, 4, 4, 4};
constexpr std::array kFloatAtomicBytes = {4, 8, 16, 4, 8, 16, 4, 4, 4, 4, 8, 16, 4, 8, 16, 8};
constexpr Field kIsWide{72, 1};  // The address has 64 bits.

std::optional<Access> LoadOrStore(Instruction instruction) {
  const int opcode = instruction.opcode();
  // With these two bits the uniform register is a descriptor, and no part of the address.
  const bool has_descriptor = instruction[{90, 1}] != 0 && instruction[{76, 1}] != 0;
  if (instruction[kIsWide] == 0 || (instruction[kHasUniform] != 0 && !has_descriptor))
    return std::nullopt;
  const bool is_generic = opcode == kLd || opcode == kSt;
  const bool has_long_offset = is_generic && instruction[kHasUniform] == 0;
  return Access{
      .space = is_generic ? Space::kGeneric : Space::kGlobal,
      .offset = static_cast<int32_t>(instruction.Signed(has_long_offset ? kImmediate : kOffset)),
      .size = kBytes[instruction[kSize]],
      .condition = opcode == kLdg ? static_cast<int>(instruction[{64, 4}] ^ kTrue) : kTrue,
      .writes = opcode == kSt || opcode == kStg};
}

std::optional<Access> Atomic(Instruction instruction) {
  const int opcode = instruction.opcode();
  if (instruction[kIsWide] == 0 || (instruction[kHasUniform] != 0 && instruction[{71, 1}] == 0))
    return std::nullopt;
  const bool is_float = opcode == kAtomFloat || opcode == kAtomgFloat || opcode == kRedgFloat;
  const bool is_generic = opcode == kAtom || opcode == kAtomCas || opcode == kAtomFloat;
  return Access{.space = is_generic ? Space::kGeneric : Space::kGlobal,
                .offset = static_cast<int32_t>(instruction.Signed(kOffset)),
                .size = is_float ? kFloatAtomicBytes[instruction[{73, 4}]]
                                 : kIntegerAtomicBytes[instruction[kSize]],
                .writes = true,
                .is_atomic = true};
}

// Its global side. One that fills with zeroes takes the count from its address's low bits.
std::optional<Access> AsynchronousCopy(Instruction instruction) {
  const bool has_descriptor = instruction[kHasUniform] != 0 && instruction[{76, 1}] != 0 &&
                              instruction[{70, 1}] != 0 && instruction[kForm] == 7;
  if (!has_descriptor || instruction[{82, 1}] != 0) return std::nullopt;
  return Access{.offset = static_cast<int32_t>(instruction.Signed({32, 12})),
                .size = kBytes[instruction[kSize]],
                .condition = static_cast<int>(instruction[kPredicate])};
}

std::optional<Access> Shared(Instruction instruction) {
  const int opcode = instruction.opcode();
  const bool is_atomic = opcode == kAtoms || opcode == kAtomsCas;
  const bool writes = opcode != kLds && opcode != kLdsm;
  // With fewer than four matrices, some lanes' addresses are ignored.
  const bool is_matrix = opcode == kLdsm || opcode == kStsm;
  if (is_matrix ? instruction[{72, 2}] != 2 : instruction[{78, 2}] != 0) return std::nullopt;
  Access access{
      .space = Space::kShared,
      .offset = static_cast<int32_t>(instruction.Signed(kOffset)),
      .size = is_matrix ? 16 : (is_atomic ? kIntegerAtomicBytes : kBytes)[instruction[kSize]],
      .writes = writes,
      .is_atomic = is_atomic};
  if (instruction[kHasUniform] != 0)
    access.uniform_base = static_cast<int>(instruction[{writes ? 64 : 32, 6}]);
  return access;
}

using Decoder = std::optional<Access> (*)(Instruction);

Decoder DecoderOf(int opcode) {
  switch (opcode) {
    case kLd:
    case kLdg:
    case kSt:
    case kStg:
      return LoadOrStore;
    case kAtom:
    case kAtomCas:
    case kAtomFloat:
    case kAtomg:
    case kAtomgCas:
    case kAtomgFloat:
    case kRedg:
    case kRedgFloat:
      return Atomic;
    case kLdgsts:
      return AsynchronousCopy;
    case kLds:
    case kSts:
    case kAtoms:
    case kAtomsCas:
    case kLdsm:
    case kStsm:
      return Shared;
    default:
      return nullptr;
  }
}

bool NeverRuns(Instruction instruction) { return instruction[kGuard] == kTrue + kNot; }

}  // namespace

std::optional<Access> AccessOf(Instruction instruction) {
  const Decoder decode = DecoderOf(instruction.opcode());
  std::optional<Access> access =
      decode != nullptr && !NeverRuns(instruction) ? decode(instruction) : std::nullopt;
  if (!access) return access;
  access->base = static_cast<int>(instruction[kA]);
  constexpr int32_t kFurthest = 1 << 23;
  const bool is_pair = access->base % 2 == 0;
  if (access->offset >= kFurthest || access->offset < -kFurthest) return std::nullopt;
  return is_pair || access->space == Space::kShared ? access : std::nullopt;
}

bool HasUncheckedAccess(Instruction instruction) {
  const int opcode = instruction.opcode();
  if (NeverRuns(instruction)) return false;
  if (opcode == kLdl || opcode == kStl) return instruction[kA] != kStackPointer;
  const bool is_bulk_copy = opcode >= 0x1b4 && opcode <= 0x1bb;
  // An asynchronous copy's shared side is not checked.
  return is_bulk_copy || instruction.is_warpgroup_product() || opcode == kLdgsts ||
         (DecoderOf(opcode) != nullptr && !AccessOf(instruction));
}

int RegistersMoved(Instruction instruction) { return std::max(kBytes[instruction[kSize]] / 4, 1); }

}  // namespace cudaguard::instrument::sass
