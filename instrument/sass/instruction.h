// The 128 bits of an instruction, and the fields that all instructions share. This is sm_90's
// encoding, into which instruction_set.h translates the others.
#pragma once

#include <cstdint>

namespace cudaguard::instrument::sass {

inline constexpr int kZero = 255;      // The register that reads as 0.
inline constexpr int kNoUniform = -1;  // In place of a uniform register.
inline constexpr int kStackPointer = 1;
inline constexpr int kTrue = 7;  // The predicate that always holds.
inline constexpr int kNot = 8;   // Added to a predicate.
inline constexpr int kNoScoreboard = 7;
inline constexpr int kAllScoreboards = 63;
inline constexpr int kAllPredicates = 127;
// Places in constant bank 0.
inline constexpr int kStackTop = 0x28;
inline constexpr int kGridWorkspace = 0x44;
inline constexpr int kParametersAddress = 0x198;
inline constexpr int kParameters = 0x210;

inline constexpr int kTestsPhase = 2;  // A form of kSyncs, which writes a predicate.

struct Field {
  int at, bits;
};
inline constexpr Field kOpcode{0, 9}, kForm{9, 3}, kGuard{12, 4};
// The result, and the three sources. A constant or an immediate takes the place of B.
inline constexpr Field kResult{16, 8}, kA{24, 8}, kB{32, 8}, kC{64, 8}, kImmediate{32, 32};
inline constexpr Field kConstantOffset{38, 16}, kConstantBank{54, 5}, kHasUniform{91, 1};
inline constexpr Field kPredicateResult{81, 3}, kSecondPredicateResult{84, 3}, kPredicate{87, 4};
inline constexpr Field kOffset{40, 24}, kSize{73, 3};
// Of a global access. Values from kLeastOrdered on make it visible to other threads.
inline constexpr Field kOrder{77, 4};
inline constexpr int kLeastOrdered = 5, kOrderedOnDevice = 7;
// The hardware has no interlocks: each instruction says how many cycles to stall after it, which
// scoreboard counts it until it has written or read its registers, and which ones it waits for.
inline constexpr Field kStall{105, 4}, kKeepsWarp{109, 1}, kWriteBoard{110, 3}, kReadBoard{113, 3};
inline constexpr Field kWaitMask{116, 6}, kReuse{122, 4};

enum Opcode : int {
  kMov = 0x002,
  kP2R = 0x003,
  kR2P = 0x004,
  kCS2R = 0x005,
  kSel = 0x007,
  kFsetp = 0x00b,
  kIsetp = 0x00c,
  kSelPair = 0x00e,  // The three with "Pair" in their names are our own numbers.
  kIadd3 = 0x010,
  kLea = 0x011,
  kLop3 = 0x012,
  kMinMax = 0x017,
  kMovPair = 0x018,
  kShf = 0x019,
  kPlop3 = 0x01c,
  kFirstFloat = 0x020,
  kLastFloat = 0x023,
  kImad = 0x024,
  kImadWide = 0x025,
  kDsetp = 0x02a,
  kElect = 0x02f,
  kHsetp2 = 0x034,
  kAddPair = 0x035,
  kViadd = 0x036,
  kLdsm = 0x03b,
  kStsm = 0x044,
  kUniform = 0x080,  // Added to one of the above.
  kUldc = 0x0b9,
  kR2UR = 0x0ca,
  kFirstConversion = 0x100,  // These and the special functions end before kNop.
  kNop = 0x118,
  kS2R = 0x119,
  kDepbar = 0x11a,
  kCallAbsolute = 0x143,
  kCallRelative = 0x144,
  kBra = 0x147,
  kWarpSync = 0x148,
  kBrx = 0x149,
  kExit = 0x14d,
  kLepc = 0x14e,  // Loads the address to return to.
  kRet = 0x150,
  kLdg256 = 0x17e,
  kStg256 = 0x17f,
  kLd = 0x180,
  kLdg = 0x181,
  kLdc = 0x182,
  kLdl = 0x183,
  kLds = 0x184,
  kSt = 0x185,
  kStg = 0x186,
  kStl = 0x187,
  kSts = 0x188,
  kShfl = 0x189,
  kAtom = 0x18a,
  kAtomCas = 0x18b,
  kAtoms = 0x18c,
  kAtomsCas = 0x18d,
  kRedg = 0x18e,
  kAtomFloat = 0x1a2,
  kAtomgFloat = 0x1a3,
  kRedgFloat = 0x1a6,
  kSyncs = 0x1a7,
  kAtomg = 0x1a8,
  kAtomgCas = 0x1a9,
  kLdgsts = 0x1ae,
  kArriveAfterCopies = 0x1b0,
  kSyncsControl = 0x1b1,
  kSyncsExchange = 0x1b2,
  kTensorLoad = 0x1b4,
  kTensorReduction = 0x1b6,
  kTensorControl = 0x1b9,
  kBulkCopy = 0x1ba,
  kBulkReduction = 0x1bb,
  kStas = 0x1bd,
  kS2UR = 0x1c3,
  kSetMaxRegisters = 0x1c8,
};

// Whether it may have a scoreboard for its result: a load, shuffle, conversion or special function.
constexpr bool CanBeCounted(int opcode) {
  return (opcode >= kLd && opcode <= kLds) || opcode == kLdsm || opcode == kShfl ||
         (opcode >= kFirstConversion && opcode < kNop);
}

class Instruction {
 public:
  constexpr explicit Instruction(uint64_t low = 0, uint64_t high = 0)
      : bits_(Bits{high} << 64 | low) {}

  constexpr int64_t operator[](Field field) const {
    return static_cast<int64_t>(bits_ >> field.at & Mask(field));
  }
  constexpr int64_t Signed(Field field) const {
    return (*this)[field] << (64 - field.bits) >> (64 - field.bits);
  }
  [[nodiscard]] constexpr Instruction With(Field field, int64_t value) const {
    Instruction changed = *this;
    changed.bits_ &= ~(Mask(field) << field.at);
    changed.bits_ |= (static_cast<Bits>(value) & Mask(field)) << field.at;
    return changed;
  }

  constexpr int opcode() const { return static_cast<int>((*this)[kOpcode]); }
  constexpr bool is_control() const { return opcode() >= 0x141 && opcode() <= 0x15f; }
  // Warpgroup matrix products. They write a long run of registers, at any time.
  constexpr bool is_warpgroup_product() const { return opcode() >= 0x1f0 && opcode() <= 0x1f3; }

  // From the next instruction to a branch's target, in instructions.
  constexpr int64_t distance() const { return (Signed(kFar) * 256 + (*this)[kNear]) / 4; }
  [[nodiscard]] constexpr Instruction WithDistance(int64_t instructions) const {
    return With(kNear, instructions * 4).With(kFar, instructions * 4 >> 8);
  }

 private:
  using Bits = __uint128_t;
  static constexpr Field kNear{16, 8}, kFar{34, 48};
  static constexpr Bits Mask(Field field) { return (Bits{1} << field.bits) - 1; }

  Bits bits_;
};

// Whether a source may come from a constant bank. Some that have no such source share these forms.
constexpr bool HasConstantForm(Instruction instruction) {
  return instruction[kForm] == 3 || instruction[kForm] == 5;
}

// As a kernel does among its first few.
constexpr bool SetsStackPointer(Instruction instruction) {
  const int opcode = instruction.opcode();
  return instruction[kResult] == kStackPointer && instruction[kConstantOffset] == kStackTop &&
         instruction[kConstantBank] == 0 && (opcode == kLdc || opcode == kMov || opcode == kImad);
}

}  // namespace cudaguard::instrument::sass
