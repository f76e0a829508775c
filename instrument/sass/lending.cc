#include "instrument/sass/lending.h"

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

namespace cudaguard::instrument::sass {
namespace {

// The lendable pairs, and then the stack pointer.
constexpr int kPairs = 6, kStackPointerIndex = kPairs;

// A byte for each of those, with the scoreboards under which it may be read or written.
using InUse = uint64_t;
constexpr InUse kInEveryByte = 0x0101'0101'0101'0101;

bool ReadsLate(int opcode) {
  return CanBeCounted(opcode) || (opcode >= kLdg256 && opcode <= kRedg) ||
         (opcode >= kAtomFloat && opcode <= kAtomgCas) || opcode == kLdgsts || opcode == kStsm ||
         opcode == kStas;
}

// Products of a warp's matrices. They have no scoreboard, and take tens of cycles.
bool IsSlowArithmetic(int opcode) {
  return opcode == 0x037 || opcode == 0x03c || opcode == 0x03d || opcode == 0x03f ||
         (opcode >= 0x076 && opcode < kUniform);
}

bool MayName(Instruction instruction, Field field, int pair) {
  const int opcode = instruction.opcode();
  const int64_t first = instruction[field];
  const int width = opcode == kLdg256 || opcode == kStg256 ? 8 : 4;
  return first != 0 && first <= pair + 1 && pair < first + width;
}

class Lender {
 public:
  Lender(const KernelCode& kernel, CheckPlan& plan) : kernel_(kernel), plan_(plan) {}

  void Run(std::span<const Block> blocks) {
    for (Check& check : plan_.checks) {
      check.scratch = plan_.scratch;
      check.bound = plan_.bound;
      check.address = plan_.address;
      lends_pairs_ |= !Lacking(check).empty();
    }
    if (!lends_pairs_ && plan_.frame_bytes == 0) return;
    FindUses();
    const std::vector<InUse> at_entry = Propagate(blocks);
    auto check = plan_.checks.begin();
    for (size_t index = 0; index < blocks.size(); ++index) {
      InUse in_use = at_entry[index];
      for (uint32_t i = blocks[index].begin; i < blocks[index].end; ++i) {
        in_use = AfterWaiting(in_use, kernel_.instructions[i][kWaitMask]);
        for (; check != plan_.checks.end() && check->at == i; ++check) {
          Lend(*check, in_use);
          in_use = AfterWaiting(in_use, check->loan.scoreboards);
        }
        in_use |= uses_[i];
      }
    }
  }

 private:
  static InUse AfterWaiting(InUse in_use, int64_t scoreboards) {
    return in_use & ~(scoreboards * kInEveryByte);
  }
  static int ScoreboardsOf(InUse in_use, int index) {
    return static_cast<int>(in_use >> 8 * index & kAllScoreboards);
  }

  absl::InlinedVector<int*, 3> Lacking(Check& check) const {
    absl::InlinedVector<int*, 3> lacking;
    if (check.scratch == kZero && check.needs_scratch()) lacking.push_back(&check.scratch);
    if (check.bound == kZero && check.needs_bound(*kernel_.set)) lacking.push_back(&check.bound);
    if (check.address == kZero && check.needs_address()) lacking.push_back(&check.address);
    return lacking;
  }

  void FindUses() {
    std::vector<Instruction> code = kernel_.instructions;
    for (const uint32_t i : plan_.loads_to_count)
      code[i] = code[i].With(kWriteBoard, plan_.scoreboard);
    uses_.resize(code.size());
    for (uint32_t i = 0; i < code.size(); ++i) {
      const Instruction instruction = code[i];
      const int opcode = instruction.opcode();
      // An instruction has read its registers by the time that it has written.
      int64_t until_read = instruction[kReadBoard];
      if (until_read == kNoScoreboard) until_read = instruction[kWriteBoard];
      const bool must_be_counted = until_read == kNoScoreboard && ReadsLate(opcode);
      if (must_be_counted) until_read = plan_.scoreboard;
      if (until_read == kNoScoreboard && !IsSlowArithmetic(opcode)) continue;
      const auto note = [&](int index, int64_t scoreboard) {
        if (scoreboard != kNoScoreboard) uses_[i] |= InUse{1} << (8 * index + scoreboard);
      };
      if (instruction[kA] == kStackPointer || instruction[kB] == kStackPointer)
        note(kStackPointerIndex, until_read);
      for (int index = 0; lends_pairs_ && index < kPairs; ++index) {
        const auto names = [&](Field field) { return MayName(instruction, field, pairs_[index]); };
        // A texture fetch has a second result in place of C.
        if (names(kResult) || names(kC)) note(index, instruction[kWriteBoard]);
        if (names(kResult) || names(kA) || names(kB) || names(kC)) note(index, until_read);
        has_slow_writer_[index] |= names(kResult) && IsSlowArithmetic(opcode);
      }
      if (must_be_counted && uses_[i] != 0) plan_.readers_to_count.push_back(i);
    }
  }

  std::vector<InUse> Propagate(std::span<const Block> blocks) const {
    InUse ever = 0;
    for (const InUse use : uses_) ever |= use;
    const bool is_unknown = std::ranges::any_of(blocks, &Block::may_go_anywhere);
    std::vector<InUse> at_entry;
    at_entry.reserve(blocks.size());
    for (const Block& block : blocks)
      at_entry.push_back(is_unknown || block.follows_call ? ever : 0);
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t index = 0; index < blocks.size(); ++index) {
        InUse in_use = at_entry[index];
        for (uint32_t i = blocks[index].begin; i < blocks[index].end; ++i)
          in_use = AfterWaiting(in_use, kernel_.instructions[i][kWaitMask]) | uses_[i];
        for (const uint32_t next : blocks[index].next) {
          changed |= (in_use & ~at_entry[next]) != 0 && next <= index;
          at_entry[next] |= in_use;
        }
      }
    }
    return at_entry;
  }

  void Lend(Check& check, InUse in_use) const {
    constexpr int kPausesForSlowWriter = 4;
    Loan& loan = check.loan;
    if (check.needs_scratch() && check.scratch == kStackPointer)
      loan.scoreboards = ScoreboardsOf(in_use, kStackPointerIndex);
    const auto cost = [&](int index) {
      const int pair = pairs_[index];
      const bool is_taken =
          pair == check.query.access.base / 2 * 2 || std::ranges::count(loan.pairs, pair) != 0;
      const unsigned waits = ScoreboardsOf(in_use, index) & ~loan.scoreboards;
      return std::tuple(is_taken, std::popcount(waits), has_slow_writer_[index], pair);
    };
    for (int* lacking : Lacking(check)) {
      int index = 0;
      for (int other = 1; other < kPairs; ++other) {
        if (cost(other) < cost(index)) index = other;
      }
      loan.pairs.push_back(*lacking = pairs_[index]);
      loan.scoreboards |= ScoreboardsOf(in_use, index);
      loan.pauses = std::max(loan.pauses, has_slow_writer_[index] ? kPausesForSlowWriter : 1);
    }
  }

  const KernelCode& kernel_;
  CheckPlan& plan_;
  const RoutineSetting& routine_ = plan_.routine;
  const std::array<int, kPairs> pairs_ = {routine_.pairs[0], routine_.pairs[1], routine_.pairs[2],
                                          routine_.pairs[3], routine_.quad,     routine_.quad + 2};
  bool lends_pairs_ = false;
  std::array<bool, kPairs> has_slow_writer_{};
  std::vector<InUse> uses_;  // What each instruction adds.
};

}  // namespace

void LendRegisters(const KernelCode& kernel, std::span<const Block> blocks, CheckPlan& plan) {
  Lender(kernel, plan).Run(blocks);
}

}  // namespace cudaguard::instrument::sass
