#include "instrument/sass/instruction_set.h"

#include <algorithm>
#include <utility>

namespace cudaguard::instrument::sass {
namespace {

constexpr Field kWholeDistance{34, 48};  // Before Hopper, in words.
// Stand-ins for arithmetic that cannot yield a pointer.
constexpr int kOtherArithmetic = 0x031, kOtherUniformArithmetic = 0x0bd;

Instruction WithCanonicalConstant(Instruction instruction, int64_t offset,
                                  const InstructionSet& set) {
  constexpr int kLaunchShapeBytes = 24, kLocalWindow = 0x20;
  if (instruction[kConstantBank] != 0) return instruction;
  if (offset >= set.parameters) {
    offset += kParameters - set.parameters;
  } else if (offset == set.stack_top) {
    offset = kStackTop;
  } else if (offset == set.grid_workspace) {
    offset = kGridWorkspace;
  } else if (offset >= set.launch_shape && offset < set.launch_shape + kLaunchShapeBytes) {
    offset -= set.launch_shape;
  } else {
    offset = kLocalWindow;
  }
  return instruction.With(kConstantOffset, offset);
}

Instruction FromBeforeHopper(Instruction native, const InstructionSet& set) {
  constexpr int kOldR2UR = 0x1c2, kUnsigned64 = 2, kSigned64 = 5, kDouble = 6, k128 = 6;
  const int opcode = native.opcode();
  switch (opcode) {
    case kBra:
    case kCallRelative:
      return native[kForm] == 4 ? native.WithDistance(native.Signed(kWholeDistance) / 4) : native;
    case kOldR2UR:
      return native.With(kOpcode, kR2UR);
    case kAddPair:
    case kViadd:
      return native.With(kOpcode, kOtherArithmetic);
    case kAtom:
    case kAtomg:
    case kAtoms:
    case kRedg: {
      const int64_t type = native[kSize];
      const bool is_pair = type == kUnsigned64 || type == kSigned64 || type == kDouble;
      return native.With(kSize, is_pair ? kUnsigned64 : 0);
    }
    case kLd:
    case kLdg:
    case kSt:
    case kStg:
      if (set.generation != Generation::kTuring) return native;
      return native.With(kOrder, native[{80, 1}] != 0 ? kOrderedOnDevice : 0);
    case kLds:
      return native.With(kSize, std::min<int64_t>(native[kSize], k128));
    default:
      break;
  }
  const bool has_constant =
      opcode == kLdc || opcode == kUldc || (opcode < kNop && HasConstantForm(native));
  return has_constant ? WithCanonicalConstant(native, native[kConstantOffset], set) : native;
}

// Only sm_120 has arithmetic on pairs, and on floats in uniform registers.
Instruction FromConsumerBlackwell(Instruction native) {
  constexpr int kUniformAdd = 0x049, kLastUniformFloat = 0x05f;
  const int opcode = native.opcode();
  const int64_t form = native[kForm];
  const int uniform = opcode & kUniform;
  switch (opcode) {
    case kAddPair:
      return native.With(kOpcode, native[{73, 1}] != 0 ? kAddPair : kIadd3).With(kC, kZero);
    case kMov:
    case kUniform + kMov:
      if (form == 2) return native.With(kOpcode, uniform + kMovPair).With(kForm, 4);
      return native[{80, 1}] != 0 ? native.With(kOpcode, uniform + kMovPair) : native;
    case kSel:
    case kUniform + kSel:
      if (form == 1 || form == 4 || (form == 6 && uniform == 0)) return native;
      return native.With(kOpcode, uniform + kSelPair)
          .With(kForm, form == 2   ? 4
                       : form == 3 ? 1
                                   : 6);
    case kUniformAdd:
      return native.With(kOpcode, kUniform + kViadd);
    default:
      return opcode > kUniformAdd && opcode <= kLastUniformFloat
                 ? native.With(kOpcode, kOtherUniformArithmetic)
                 : native;
  }
}

Instruction FromBlackwell(Instruction native, const InstructionSet& set) {
  constexpr int kLdcu = 0x1ac, kCS2UR = 0x0cb, kCredux = 0x0cc, kFirstSize = 4;
  const bool is_reduction = native.opcode() == kRedg || native.opcode() == kRedgFloat;
  switch (native.opcode()) {
    case kLdc:
      return WithCanonicalConstant(native, native[kConstantOffset], set);
    case kLdcu:
      return WithCanonicalConstant(
          native.With(kOpcode, kUldc).With(kHasUniform, native[kA] != set.uniform_zero),
          native[{37, 17}], set);
    case kCS2UR:
    case kCredux:
      return native.With(kOpcode, kOtherUniformArithmetic);
    case kAtom:
    case kAtomFloat:
    case kAtomg:
    case kAtomgFloat:
    case kRedg:
    case kRedgFloat:
      if (native[kHasUniform] == 0) return native;
      return native.With(kOffset, native.Signed({40, 23}))
          .With({71, 1}, native[{63, 1}] & native[{is_reduction ? 81 : 76, 1}]);
    case kLdgsts:
      return native.With(kSize, kFirstSize + native[{74, 2}])
          .With({70, 1}, native[{83, 1}] & ~native[{70, 1}]);
    default:
      return set.sm >= 120 ? FromConsumerBlackwell(native) : native;
  }
}

}  // namespace

Instruction Canonical(Instruction native, const InstructionSet& set) {
  constexpr int kUniformAddPair = 0x097;
  if (native.opcode() == kUniformAddPair) return native.With(kOpcode, kUniform + kAddPair);
  if (set.generation == Generation::kHopper) return native;
  return set.generation == Generation::kBlackwell ? FromBlackwell(native, set)
                                                  : FromBeforeHopper(native, set);
}

bool IsKnown(Instruction instruction) {
  // Those that NVIDIA's disassembler of CUDA 13.0 names, but for graphics and absolute jumps.
  constexpr std::pair<int, int> kRanges[] = {{0x001, 0x05f}, {0x076, 0x0cc}, {0x100, 0x11f},
                                             {0x13f, 0x149}, {0x14d, 0x158}, {0x15a, 0x174},
                                             {0x17e, 0x1ab}, {0x1ae, 0x1ce}, {0x1e3, 0x1f3}};
  return std::ranges::any_of(kRanges, [opcode = instruction.opcode()](const auto& range) {
    return opcode >= range.first && opcode <= range.second;
  });
}

Instruction WithDistance(Instruction branch, int64_t instructions, const InstructionSet& set) {
  return set.generation < Generation::kHopper ? branch.With(kWholeDistance, instructions * 4)
                                              : branch.WithDistance(instructions);
}

}  // namespace cudaguard::instrument::sass
