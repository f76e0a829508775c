#include "instrument/sass/accesses.h"

#include <algorithm>
#include <array>

#include "instrument/device/tensor_map.h"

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
  if (instruction[kIsWide] == 0) return std::nullopt;
  const bool adds_uniform = instruction[kHasUniform] != 0 && !has_descriptor;
  const bool writes = opcode == kSt || opcode == kStg;
  const bool is_generic = opcode == kLd || opcode == kSt;
  const bool has_long_offset = is_generic && instruction[kHasUniform] == 0;
  return Access{
      .space = is_generic ? Space::kGeneric : Space::kGlobal,
      .uniform_base = adds_uniform ? static_cast<int>(instruction[writes ? kC : kB]) : kNoUniform,
      .base_is_single = adds_uniform && (instruction[{90, 1}] == 0 || instruction[kA] == kZero),
      .offset = static_cast<int32_t>(instruction.Signed(has_long_offset ? kImmediate : kOffset)),
      .size = kBytes[instruction[kSize]],
      .condition = opcode == kLdg ? static_cast<int>(instruction[{64, 4}] ^ kTrue) : kTrue,
      .writes = writes,
      .is_ordered = instruction[kOrder] >= kLeastOrdered};
}

std::optional<Access> LoadOrStoreOf256Bits(Instruction instruction) {
  constexpr int kBytesMoved = 32;
  const bool writes = instruction.opcode() == kStg256;
  const bool moves_all_words = writes ? instruction[{59, 5}] == 0x1f && instruction[{88, 3}] == 7
                                      : instruction[{57, 7}] == 0x7f && instruction[kIsWide] != 0;
  if (instruction[{76, 1}] == 0 || !moves_all_words) return std::nullopt;
  return Access{.offset = static_cast<int32_t>(instruction.Signed({40, 17}) * kBytesMoved),
                .size = kBytesMoved,
                .condition = writes ? kTrue : static_cast<int>(instruction[kPredicate] ^ kTrue),
                .writes = writes};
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
                .is_atomic = true,
                .is_ordered = true};
}

// Its global side. One that fills with zeroes takes the count from its address's low bits.
std::optional<Access> AsynchronousCopy(Instruction instruction) {
  const bool has_descriptor = instruction[kHasUniform] != 0 && instruction[{76, 1}] != 0 &&
                              instruction[{70, 1}] != 0 && instruction[kForm] >= 6;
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
  if (is_matrix && instruction[{72, 2}] != 2) return std::nullopt;
  constexpr std::array kScales = {1, 4, 8, 16};
  Access access{
      .space = Space::kShared,
      .scale = is_matrix ? 1 : kScales[instruction[{78, 2}]],
      .offset = static_cast<int32_t>(instruction.Signed(kOffset)),
      .size = is_matrix ? 16 : (is_atomic ? kIntegerAtomicBytes : kBytes)[instruction[kSize]],
      .writes = writes,
      .is_atomic = is_atomic};
  if (instruction[kHasUniform] != 0)
    access.uniform_base = static_cast<int>(instruction[writes ? kC : kB]);
  return access;
}

int AddedUniform(Instruction instruction) {
  constexpr int kUniformZero = 63;
  const auto reg = static_cast<int>(instruction[{kC.at, 6}]);
  return instruction[kHasUniform] != 0 && reg != kUniformZero ? reg : kNoUniform;
}

bool UsesMbarrier(int opcode) {
  return opcode == kSyncs || (opcode >= kArriveAfterCopies && opcode <= kSyncsExchange);
}

Access MbarrierOf(Instruction instruction) {
  Access access{.space = Space::kShared,
                .offset = static_cast<int32_t>(instruction.Signed(kOffset)),
                .size = kMbarrierBytes,
                .writes = instruction.opcode() != kSyncs || instruction[kForm] != kTestsPhase};
  if (instruction.opcode() == kSyncsExchange) {
    access.uniform_base = static_cast<int>(instruction[{kA.at, 6}]);
    access.has_uniform_guard = true;
  } else {
    access.base = static_cast<int>(instruction[kA]);
    access.uniform_base = AddedUniform(instruction);
  }
  return access;
}

// The second register of its pair is the address of an mbarrier.
Accesses AsynchronousStore(Instruction instruction) {
  constexpr Field kHasPair{90, 1};
  if (instruction[kHasPair] == 0 || instruction[kA] == kZero) return {};
  const Access stored{.space = Space::kShared,
                      .base = static_cast<int>(instruction[kA]),
                      .uniform_base = AddedUniform(instruction),
                      .offset = static_cast<int32_t>(instruction.Signed(kOffset)),
                      .size = kBytes[instruction[kSize]],
                      .writes = true};
  Access barrier = stored;
  ++barrier.base;
  barrier.size = kMbarrierBytes;
  return {stored, barrier};
}

Accesses TensorCopy(Instruction instruction) {
  constexpr Field kMap{24, 6}, kOperands{32, 6}, kOffsets{64, 6};
  constexpr Field kLastDimension{79, 3}, kIsIm2col{82, 1};
  if (instruction[kLastDimension] >= kMostTensorRank) return {};
  const bool loads = instruction.opcode() == kTensorLoad;
  const bool reduces = instruction.opcode() == kTensorReduction;
  // The shared address, for a load the barrier, and the corner.
  const auto operands = static_cast<int>(instruction[kOperands]);
  const bool has_offsets = loads && instruction[kIsIm2col] != 0 && instruction[kLastDimension] >= 2;
  const Access map{
      .uniform_base = static_cast<int>(instruction[kMap]),
      .size = kTensorMapBytes,
      .has_uniform_guard = true,
      .writes = !loads,
      .is_atomic = reduces,
      .is_ordered = reduces,
      .tile = operands,
      .corner = operands + (loads ? 2 : 1),
      .rank = static_cast<int>(instruction[kLastDimension]) + 1,
      .is_im2col = instruction[kIsIm2col] != 0,
      .im2col_offsets = has_offsets ? static_cast<int>(instruction[kOffsets]) : kNoUniform};
  const Access tile{.space = Space::kShared,
                    .uniform_base = operands,
                    .offset = -1,
                    .size = 1,
                    .has_uniform_guard = true,
                    .writes = loads,
                    .adds_box = true};
  if (!loads) return {map, tile};
  return {map,
          tile,
          {.space = Space::kShared,
           .uniform_base = operands + 1,
           .size = kMbarrierBytes,
           .has_uniform_guard = true,
           .writes = true}};
}

// The last unit of each side stands for it, and in global memory the first too.
Accesses BulkCopy(Instruction instruction) {
  constexpr Field kSource{24, 6}, kDestination{32, 6}, kLength{64, 6};
  constexpr Field kWritesShared{73, 1}, kReadsShared{74, 1};
  const auto first_unit = [&](bool writes) {
    const bool reduces = writes && instruction.opcode() == kBulkReduction;
    const bool is_shared = instruction[writes ? kWritesShared : kReadsShared] != 0;
    return Access{.space = is_shared ? Space::kShared : Space::kGlobal,
                  .uniform_base = static_cast<int>(instruction[writes ? kDestination : kSource]),
                  .base_is_single = true,
                  .size = kBulkUnitBytes,
                  .has_uniform_guard = true,
                  .writes = writes,
                  .is_atomic = reduces,
                  .is_ordered = reduces,
                  .length = static_cast<int>(instruction[kLength])};
  };
  const auto last_unit = [&](bool writes) {
    Access access = first_unit(writes);
    access.adds_length = true;
    access.offset = -kBulkUnitBytes;
    return access;
  };
  if (instruction[kWritesShared] == 0) {
    if (instruction[kReadsShared] == 0) return {};
    return {last_unit(false), first_unit(true), last_unit(true)};
  }
  Access barrier = first_unit(true);
  ++barrier.uniform_base;
  barrier.is_atomic = barrier.is_ordered = false;
  barrier.size = kMbarrierBytes;
  if (instruction[kReadsShared] != 0) return {last_unit(true), barrier, last_unit(false)};
  return {last_unit(true), barrier, first_unit(false), last_unit(false)};
}

Accesses Matrices(Instruction instruction) {
  constexpr Field kIsSparse{73, 1}, kTransposesA{61, 1}, kTransposesB{62, 1};
  constexpr int kOfFloats = 0x1f0, kRowsOfA = 64;
  if (instruction[kIsSparse] != 0) return {};
  const bool has_a_in_registers = instruction[kForm] == 6;
  const auto descriptors = static_cast<int>(instruction[{has_a_in_registers ? kB.at : kA.at, 6}]);
  const auto matrix = [&](int descriptor, int rows, Field transposes) {
    return Access{.space = Space::kShared,
                  .uniform_base = descriptor,
                  .size = 1,
                  .matrix = {rows, instruction.opcode() == kOfFloats && instruction[transposes]}};
  };
  const Access b = matrix(descriptors + 2, ColumnsOf(instruction), kTransposesB);
  if (has_a_in_registers) return {b};
  return {matrix(descriptors, kRowsOfA, kTransposesA), b};
}

using Decoder = std::optional<Access> (*)(Instruction);

Decoder DecoderOf(int opcode) {
  switch (opcode) {
    case kLd:
    case kLdg:
    case kSt:
    case kStg:
      return LoadOrStore;
    case kLdg256:
    case kStg256:
      return LoadOrStoreOf256Bits;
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
  const bool is_pair = access->base % 2 == 0 || access->base_is_single;
  if (access->offset >= kFurthest || access->offset < -kFurthest) return std::nullopt;
  return is_pair || access->space == Space::kShared ? access : std::nullopt;
}

std::optional<Access> DestinationOf(Instruction instruction) {
  if (instruction.opcode() != kLdgsts || NeverRuns(instruction)) return std::nullopt;
  return Access{
      .space = Space::kShared,
      .base = static_cast<int>(instruction[kResult]),
      .uniform_base = instruction[kForm] == 6 ? static_cast<int>(instruction[{64, 6}]) : kNoUniform,
      .offset = static_cast<int32_t>(instruction.Signed({44, 20})),
      .size = kBytes[instruction[kSize]],
      .writes = true};
}

Accesses HopperAccessesOf(Instruction instruction) {
  const int opcode = instruction.opcode();
  if (NeverRuns(instruction)) return {};
  if (opcode >= kTensorLoad && opcode <= kTensorReduction) return TensorCopy(instruction);
  if (opcode == kBulkCopy || opcode == kBulkReduction) return BulkCopy(instruction);
  if (instruction.is_warpgroup_product()) return Matrices(instruction);
  if (opcode == kStas) return AsynchronousStore(instruction);
  if (UsesMbarrier(opcode)) return {MbarrierOf(instruction)};
  return {};
}

bool InvalidatesMap(Instruction instruction) {
  constexpr Field kOnlyPrefetches{82, 1};
  return instruction.opcode() == kTensorControl && instruction[kOnlyPrefetches] == 0;
}

bool HasUncheckedAccess(Instruction instruction) {
  const int opcode = instruction.opcode();
  if (NeverRuns(instruction)) return false;
  if (opcode == kLdl || opcode == kStl) return instruction[kA] != kStackPointer;
  // Tensor and bulk copies, stores to other blocks, multicast loads and tensor memory.
  const bool is_special = (opcode >= kTensorLoad && opcode <= kTensorReduction) ||
                          opcode == kBulkCopy || opcode == kBulkReduction || opcode == kStas ||
                          opcode == 0x1be || opcode == 0x1a4 || opcode == 0x1a5 ||
                          opcode == 0x1cb || opcode == 0x1e7 || opcode == 0x1ea;
  return is_special || UsesMbarrier(opcode) || instruction.is_warpgroup_product() ||
         (DecoderOf(opcode) != nullptr && !AccessOf(instruction));
}

int ColumnsOf(Instruction instruction) {
  constexpr int kOfIntegers = 0x1f1, kOfBits = 0x1f2;
  const int opcode = instruction.opcode();
  if (opcode != kOfIntegers && opcode != kOfBits)
    return 8 * static_cast<int>(instruction[{53, 5}] + 1);
  // These have fewer shapes, and each shape of integers has three numbers.
  const auto index = static_cast<int>(instruction[{53, 6}] / (opcode == kOfIntegers ? 3 : 1));
  return index < 4 ? 8 * (index + 1) : 16 * (index - 1);
}

int RegistersMoved(Instruction instruction) { return std::max(kBytes[instruction[kSize]] / 4, 1); }

}  // namespace cudaguard::instrument::sass
