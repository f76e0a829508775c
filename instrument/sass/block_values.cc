#include "instrument/sass/block_values.h"

#include <algorithm>

#include "instrument/sass/accesses.h"
#include "instrument/sass/assembler.h"

namespace cudaguard::instrument::sass {
namespace {

constexpr int kLastUniform = 0x0cc, kRedux = 0x1c4;
constexpr int kFirstTexture = 0x160, kLastTexture = 0x17d;

bool WritesUniforms(int opcode) {
  return (opcode >= kUniform && opcode <= kLastUniform) || opcode == kS2UR || opcode == kRedux ||
         opcode == kElect || opcode == kSyncsExchange;
}

// Stores, tests, barriers and fences. Their result's field holds 0, or something else.
bool WritesNoRegister(int opcode) {
  constexpr int kBarrier = 0x11d, kMemoryBarrier = 0x192, kCopyGroup = 0x1af;
  constexpr int kWarpgroup = 0x1c5, kFence = 0x1c6;
  constexpr std::array<int, 21> kOpcodes = {
      kSts,       kStg,    kSt,       kStl,     kLdgsts,           kStsm,
      kIsetp,     kFsetp,  kDsetp,    kPlop3,   kUniform + kIsetp, kUniform + kPlop3,
      kNop,       kDepbar, kWarpSync, kBarrier, kMemoryBarrier,    kCopyGroup,
      kWarpgroup, kFence,  kStas};
  return std::ranges::count(kOpcodes, opcode) != 0 ||
         (opcode >= kTensorLoad && opcode <= kTensorControl);
}

// At most, from its result on.
int WordsWritten(Instruction instruction) {
  constexpr int kFloatMinMax = 0x009;
  const int opcode = instruction.opcode();
  if (instruction.is_warpgroup_product()) return ColumnsOf(instruction) / 2;
  if (WritesNoRegister(opcode)) return 0;
  if (opcode == kLds) return RegistersMoved(instruction);
  switch (opcode < kFirstConversion ? opcode & ~kUniform : opcode) {
    case kMov:
    case kSel:
    case kIadd3:
    case kLea:
    case kLop3:
    case kShf:
    case kImad:
      return 1;
    default:
      return opcode == kViadd || opcode == kFloatMinMax ||
                     (opcode >= kFirstFloat && opcode <= kLastFloat)
                 ? 1
                 : 4;
  }
}

}  // namespace

std::optional<Value> SumOf(const Value& a, const Value& b) {
  if ((a.unknown != 0 && b.unknown != 0) || (a.uniform_unknown != 0 && b.uniform_unknown != 0) ||
      (a.swizzle != 0 && b.swizzle != 0))
    return std::nullopt;
  return Value{a.unknown | b.unknown, a.uniform_unknown | b.uniform_unknown, a.number + b.number,
               a.swizzle | b.swizzle};
}

Value BlockValues::InRegister(int64_t reg) const {
  if (reg == kZero) return {};
  if (registers_.written_at[reg] > forgotten_at_) return registers_.values[reg];
  return {.unknown = forgotten_at_ * kCount + static_cast<uint32_t>(reg)};
}

Value BlockValues::InUniform(int64_t reg) const {
  if (reg == kNoUniform || reg == uniform_zero_ || reg >= kCount) return {};
  if (uniforms_.written_at[reg] > forgotten_at_) return uniforms_.values[reg];
  return {.uniform_unknown = forgotten_at_ * kCount + static_cast<uint32_t>(reg)};
}

std::optional<Value> BlockValues::ResultOf(Instruction instruction) const {
  // Negations, packed halves, and the carry of a sum's upper half.
  constexpr Field kModifiers{72, 4}, kNegatesB{63, 1}, kTruthTable{72, 8};
  constexpr int kXor = 0x3c, kOr = 0xfc;
  // As in a swizzle. With higher bits, a bound would be too loose to be of use.
  constexpr uint32_t kMostFlipped = 1 << 12;
  const int opcode = instruction.opcode();
  const int64_t form = instruction[kForm];
  const bool is_uniform = opcode >= kUniform;
  const bool has_number = form == Source::kNumber;
  if (instruction[kGuard] != kTrue ||
      (!has_number && (form != Source::kUniformRegister || instruction[kNegatesB] != 0)))
    return std::nullopt;
  const Value a = is_uniform ? InUniform(instruction[kA]) : InRegister(instruction[kA]);
  const Value b = has_number ? Value{.number = static_cast<uint32_t>(instruction[kImmediate])}
                             : InUniform(instruction[kB]);
  const bool has_no_c = instruction[kC] == (is_uniform ? uniform_zero_ : kZero);
  if (opcode == kUniform + kMov) return b;
  if (opcode == kViadd || ((opcode == kIadd3 || opcode == kUniform + kIadd3) && has_no_c))
    return instruction[kModifiers] == 0 ? SumOf(a, b) : std::nullopt;
  if (opcode == kLop3 && has_number && b.number < kMostFlipped &&
      (instruction[kTruthTable] == kXor || instruction[kTruthTable] == kOr))
    return SumOf(a, {.number = b.number, .swizzle = now_});
  return std::nullopt;
}

void BlockValues::Write(bool is_uniform, int64_t first, int count,
                        const std::optional<Value>& known) {
  File& file = is_uniform ? uniforms_ : registers_;
  ++now_;
  for (int64_t reg = first; reg < std::min<int64_t>(first + count, kCount); ++reg) {
    const uint32_t name = now_ * kCount + static_cast<uint32_t>(reg);
    file.values[reg] =
        known.value_or(is_uniform ? Value{.uniform_unknown = name} : Value{.unknown = name});
    file.written_at[reg] = now_;
  }
}

void BlockValues::Step(Instruction instruction) {
  const int opcode = instruction.opcode();
  if (opcode == kLdg256 || (opcode >= kFirstTexture && opcode <= kLastTexture)) return Forget();
  Write(WritesUniforms(opcode), instruction[kResult], WordsWritten(instruction),
        ResultOf(instruction));
}

}  // namespace cudaguard::instrument::sass
