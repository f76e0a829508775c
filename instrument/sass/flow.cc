#include "instrument/sass/flow.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <numeric>

#include "absl/container/flat_hash_set.h"

namespace cudaguard::instrument::sass {
namespace {

bool IsUnconditional(Instruction instruction) {
  return instruction[kGuard] == kTrue && instruction[kPredicate] == kTrue;
}

bool HasTarget(Instruction instruction) {
  return instruction.opcode() == kBra ||
         (instruction.opcode() == kCallRelative && instruction[kForm] == 4);
}

bool MayFallThrough(Instruction instruction) {
  if (!IsUnconditional(instruction)) return true;
  // A branch's other forms depend on the warp's convergence, or on a uniform predicate.
  const bool is_plain =
      instruction[kForm] == 4 && instruction[{32, 2}] == 0 && instruction[kHasUniform] == 0;
  return !(instruction.opcode() == kBra && is_plain) && instruction.opcode() != kExit &&
         instruction.opcode() != kRet;
}

// The barriers of reconvergence, sleeps, absolute calls and the like all go on to the next one.
bool EndsBlock(Instruction instruction) {
  switch (instruction.opcode()) {
    case 0x141:
    case 0x142:
    case kCallAbsolute:
    case 0x145:
    case 0x146:
    case kLepc:
    case 0x152:
    case 0x153:
    case 0x154:
    case 0x155:
    case 0x156:
    case 0x15d:
    case kWarpSync:
      return false;
    default:
      return instruction.is_control();
  }
}

// Whether that field is known to hold something else, or a uniform predicate.
bool HasNoPredicateOperand(Instruction instruction) {
  constexpr int kUniformVote = 0x086;
  constexpr std::array<int, 17> kOpcodes = {kMov, kShf, kViadd, kLdsm,   kStsm, kR2UR,
                                            kNop, kS2R, kS2UR,  kLdc,    kLdl,  kLds,
                                            kStl, kSts, kSyncs, kDepbar, kStas};
  const int opcode = instruction.opcode();
  return std::ranges::count(kOpcodes, opcode) != 0 ||
         (opcode >= kFirstFloat && opcode <= kLastFloat) ||
         (opcode >= kUniform && opcode <= kUldc && opcode != kUniformVote) ||
         (opcode >= kTensorLoad && opcode <= kTensorControl) || instruction.is_warpgroup_product();
}

// A superset: a field that means something else in this instruction only adds to it.
uint8_t PredicatesRead(Instruction instruction) {
  constexpr Field kThirdIsUniform{67, 1};
  const auto bit = [&](int at) { return 1 << instruction[{at, 3}]; };
  const int opcode = instruction.opcode();
  int read = bit(kGuard.at) | (HasNoPredicateOperand(instruction) ? 0 : bit(kPredicate.at));
  if (opcode == kIadd3 || opcode == kPlop3 || opcode == kMinMax || opcode == kAddPair)
    read |= bit(77);
  if (opcode == kIsetp || (opcode == kPlop3 && instruction[kThirdIsUniform] == 0)) read |= bit(68);
  if (opcode == kLdg) read |= 1 << (instruction[{64, 3}] ^ kTrue);
  if (opcode == kLdg256) read |= 1 << (instruction[{kPredicate.at, 3}] ^ kTrue);
  if (opcode == kP2R) read |= instruction[kForm] == 4 ? instruction[{32, 7}] : kAllPredicates;
  return read & kAllPredicates;
}

// A subset.
uint8_t PredicatesWritten(Instruction instruction) {
  if (instruction[kGuard] != kTrue) return 0;
  switch (instruction.opcode()) {
    case kIadd3:
      return 1 << instruction[kPredicateResult] | 1 << instruction[kSecondPredicateResult];
    case kFsetp:
    case kIsetp:
    case kDsetp:
    case kLea:
    case kLop3:
    case kPlop3:
    case kElect:
      return 1 << instruction[kPredicateResult];
    case kSyncs:
      return instruction[kForm] == kTestsPhase ? 1 << instruction[kPredicateResult] : 0;
    default:
      return 0;
  }
}

// `next_of` gives the blocks that one leads to.
template <typename NextOf>
std::vector<uint32_t> Reach(uint32_t first, NextOf next_of) {
  std::vector<uint32_t> reached = {first};
  absl::flat_hash_set<uint32_t> seen = {first};
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const uint32_t next : next_of(reached[i])) {
      if (seen.insert(next).second) reached.push_back(next);
    }
  }
  return reached;
}

}  // namespace

bool CallsThroughPointer(Instruction instruction) {
  return instruction.opcode() == kCallRelative && !HasTarget(instruction);
}

std::vector<Block> FindBlocks(std::span<const Instruction> code,
                              std::span<const uint32_t> indirect_targets) {
  const auto target_of = [&](size_t i) { return i + 1 + static_cast<size_t>(code[i].distance()); };
  std::vector<uint32_t> starts = {0};
  for (const uint32_t target : indirect_targets) starts.push_back(target);
  for (size_t i = 0; i < code.size(); ++i) {
    if (EndsBlock(code[i])) starts.push_back(i + 1);
    if (HasTarget(code[i]) && target_of(i) < code.size()) starts.push_back(target_of(i));
  }
  std::erase_if(starts, [&](uint32_t start) { return start >= code.size(); });
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());

  std::vector<Block> blocks(starts.size());
  for (size_t i = 0; i < blocks.size(); ++i) {
    Block& block = blocks[i];
    const auto lead_to = [&](size_t start) {
      if (start < code.size())
        block.next.push_back(std::ranges::lower_bound(starts, start) - starts.begin());
    };
    block.begin = starts[i];
    block.end = i + 1 < starts.size() ? starts[i + 1] : code.size();
    const Instruction last = code[block.end - 1];
    if (MayFallThrough(last)) lead_to(block.end);
    if (HasTarget(last)) lead_to(target_of(block.end - 1));
    if (last.opcode() == kBrx) std::ranges::for_each(indirect_targets, lead_to);
    block.returns = last.opcode() == kRet;
    block.follows_call = i > 0 && code[block.begin - 1].opcode() == kCallRelative;
    const bool has_table = last.opcode() == kBrx && !indirect_targets.empty();
    block.may_go_anywhere = EndsBlock(last) && !HasTarget(last) && !has_table && !block.returns &&
                            last.opcode() != kExit;
  }
  return blocks;
}

std::vector<Subroutine> FindSubroutines(std::span<const Instruction> code,
                                        std::span<const Block> blocks) {
  const auto last_of = [&](uint32_t index) { return code[blocks[index].end - 1]; };
  const auto calls = [&](uint32_t index) {
    return last_of(index).opcode() == kCallRelative && blocks[index].next.size() == 2;
  };
  std::map<uint32_t, std::vector<uint32_t>> resumptions;
  for (uint32_t index = 0; index < blocks.size(); ++index) {
    if (calls(index)) resumptions[blocks[index].next[1]].push_back(blocks[index].next[0]);
  }
  const auto anywhere = [&](uint32_t index) { return std::span(blocks[index].next); };
  // ptxas also leaves loops by a guarded call, from which nothing returns.
  const auto within = [&](uint32_t index) {
    return calls(index) && last_of(index)[kGuard] == kTrue ? anywhere(index).first(1)
                                                           : anywhere(index);
  };
  std::vector<Subroutine> functions;
  if (std::ranges::none_of(blocks, &Block::returns)) return functions;
  for (auto& [entry, after_calls] : resumptions) {
    std::vector<uint32_t> returns = Reach(entry, within);
    std::erase_if(returns, [&](uint32_t index) { return !blocks[index].returns; });
    if (!returns.empty())
      functions.push_back(
          {entry, Reach(entry, anywhere), std::move(returns), std::move(after_calls)});
  }
  return functions;
}

std::vector<uint8_t> LivePredicates(std::span<const Instruction> code,
                                    std::span<const Block> blocks) {
  std::vector<uint8_t> live(code.size()), read(code.size()), written(code.size());
  std::ranges::transform(code, read.begin(), PredicatesRead);
  std::ranges::transform(code, written.begin(), PredicatesWritten);
  const uint8_t ever_read = std::reduce(read.begin(), read.end(), uint8_t{0}, std::bit_or<>());
  uint8_t after_calls = 0;
  for (bool changed = true; changed;) {
    changed = false;
    for (auto block = blocks.rbegin(); block != blocks.rend(); ++block) {
      uint8_t set = block->may_go_anywhere ? ever_read : block->returns ? after_calls : 0;
      for (const uint32_t next : block->next) set |= live[blocks[next].begin];
      const uint8_t before = live[block->begin];
      for (size_t i = block->end; i-- > block->begin;)
        live[i] = set = (set & ~written[i]) | read[i];
      changed |= set != before;
      if (block->follows_call) after_calls |= set;
    }
  }
  return live;
}

}  // namespace cudaguard::instrument::sass
