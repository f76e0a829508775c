// Finds, before a counted loop starts, the first and last address of each access that moves by a
// fixed step, so that one test there covers every round.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "instrument/bounds/bounds_tests.h"

namespace cudaguard::instrument {

// A block that ends in a conditional branch, and repeats either when that is taken or when not.
struct Loop {
  const Block* block;
  bool repeats_if_taken;
};

// Set if `blocks[index]` is such a loop and may exist in two versions.
std::optional<Loop> AsSimpleLoop(const Function& function, const std::vector<Block>& blocks,
                                 size_t index);

// Writes its computations where the loop's head is about to be written.
class LoopRanges {
 public:
  LoopRanges(const Function& function, const Values& values, const Loop& loop, BoundsTests& tests,
             CodeWriter& out);

  // The group in the first and in the last round, if it moves steadily.
  std::vector<Subject> Ends(const AccessGroup& group);
  // Returns a predicate that holds if `failed` does, or if the ends given out may not span all
  // rounds, as when an index wraps around.
  std::string OrUnsound(std::string failed);

 private:
  // A value that is `first` + round * `step`, modulo its width.
  struct Progression {
    std::string first;
    std::string step = "0";             // A register or a number.
    std::set<std::string> unless = {};  // Predicates that say otherwise.

    bool constant() const { return step == "0"; }
  };
  using Result = std::optional<Progression>;

  std::optional<size_t> WriterOf(Reg reg, size_t before) const;
  Result Evaluate(const Operand& operand, size_t before);
  Result EvaluateStatement(size_t index);
  Result StepOfCounter(Reg counter, const Operand& operand, size_t before);
  bool FindStep(const Statement& statement, std::vector<Progression>& sources, Progression& result);
  std::string Combine(int bits, absl::string_view operation, const std::string& a,
                      const std::string& b);
  void Widen(Progression& value, bool is_signed);
  void CountRounds(const Loop& loop);

  const Function& function_;
  const Values& values_;
  BoundsTests& tests_;
  CodeWriter& out_;
  const size_t end_;
  std::map<Reg, std::vector<size_t>> writers_;
  std::map<size_t, Result> results_;
  std::map<Reg, Result> counters_;
  int depth_ = 0;
  int finding_steps_ = 0;
  std::vector<size_t> failed_meanwhile_;
  std::string last_round_;  // 32 bits; empty if the loop is not counted.
  std::set<std::string> unsound_if_;
};

}  // namespace cudaguard::instrument
