#include "instrument/sass/table_search.h"

#include <bit>
#include <cstddef>

#include "instrument/device/abi.h"
#include "instrument/device/table_layout.h"

namespace cudaguard::instrument::sass {
namespace {

constexpr int kMostSteps = 128;

using enum Compare;
using enum Width;

class SearchWriter {
 public:
  SearchWriter(const RoutineSetting& setting, Assembler& out) : setting_(setting), out_(out) {}

  void Write() {
    LoadRuntime(x_);
    out_.SetPredicate(kFound, kTrue + kNot);
    out_.Overlap();
    out_.TestPair(kArmed, x_, kGreater, Register(kZero));
    out_.If(kArmed).LoadGlobal(table_, x_, offsetof(Runtime, table_copy), k64);
    out_.Overlap();
    out_.If(kArmed).LoadGlobal(node_count_, x_, offsetof(Runtime, table_bytes), k32);
    out_.ShiftRight(node_count_, node_count_, Number(std::countr_zero(sizeof(TableNode))));
    PointAtGuess();
    out_.If(kArmed).LoadGlobal(index_, x_, offsetof(Runtime, guesses), k32);
    out_.Overlap();
    out_.If(kArmed).LoadGlobal(y_, table_, offsetof(TableHeader, roots), k64);
    out_.Move(allocations_, Register(y_));
    out_.Test(kLower, y_ + 1, kUnequal, Register(kZero));
    out_.If(kLower).Move(index_, Register(y_ + 1));
    Descend();
    const size_t found = out_.BranchIfAll(kFound);
    out_.If(kFound + kNot).Move(index_, Register(allocations_));
    Descend();
    LoadRuntime(x_);
    PointAtGuess();
    out_.If(kFound).StoreGlobal(x_, offsetof(Runtime, guesses), index_, k32);
    out_.Land(found);
    out_.LoadLocal(setting_.query, kStackPointer, kReturnSpill, k64);
  }

 private:
  // Predicates.
  static constexpr int kArmed = 0, kSearching = 1, kFound = TableSearch::kFound, kLower = 3,
                       kHigher = 4;

  void LoadRuntime(int result) {
    out_.LoadConstant(result, kZero,
                      setting_.header + static_cast<int>(offsetof(LaunchHeader, runtime)), k64);
  }

  // Turns the Runtime's address in `x_` into that of the address's guess, but for a constant.
  void PointAtGuess() {
    out_.ShiftRight(y_, address_, Number(kGuessShift));
    out_.MultiplyAdd(y_, address_ + 1, kGuessFactor, y_);
    out_.BitAnd(y_, y_, Number(kGuesses - 1));
    out_.MultiplyAddToPair(x_, y_, sizeof(uint32_t), x_);
  }

  // From `index_`, in the lanes that have found nothing yet. The table may be changing, so neither
  // an index nor the depth is trusted.
  void Descend() {
    out_.Move(steps_, Number(kMostSteps));
    out_.Overlap();
    out_.SetPredicate(kSearching, kArmed, kFound + kNot);
    const size_t again = out_.position();
    out_.Add(steps_, steps_, Number(-1));
    out_.Overlap();
    out_.Test(kSearching, index_, kUnequal, Register(kZero), And(kSearching));
    out_.Test(kSearching, index_, kLess, Register(node_count_), And(kSearching));
    out_.If(kSearching).MultiplyAddToPair(node_, index_, sizeof(TableNode), table_);
    static_assert(offsetof(TableNode, region_end) == offsetof(TableNode, region_begin) + 8);
    out_.If(kSearching).LoadGlobal(x_, node_, offsetof(TableNode, region_begin), k128);
    out_.TestPair(kLower, address_, kLess, Register(x_), And(kSearching));
    out_.TestPair(kHigher, address_, kGreaterOrEqual, Register(y_), And(kSearching));
    out_.If(kSearching).SetPredicate(kFound, kLower + kNot, kHigher + kNot);
    out_.Test(kSearching, steps_, kUnequal, Register(kZero), And(kSearching));
    out_.SetPredicate(kSearching, kSearching, kFound + kNot);
    const size_t done = out_.BranchIfAll(kSearching + kNot);
    out_.If(kLower).LoadGlobal(index_, node_, offsetof(TableNode, children), k32);
    out_.If(kHigher).LoadGlobal(index_, node_, offsetof(TableNode, children) + 4, k32);
    out_.Branch(again);
    out_.Land(done);
  }

  const RoutineSetting& setting_;
  Assembler& out_;
  // Pairs.
  const int table_ = setting_.query;
  const int address_ = TableSearch(setting_).address, node_ = TableSearch(setting_).node;
  const int x_ = setting_.quad, y_ = setting_.quad + 2;
  // Single registers.
  const int index_ = setting_.pairs[2], allocations_ = setting_.pairs[2] + 1;
  const int node_count_ = setting_.pairs[3], steps_ = setting_.pairs[3] + 1;
};

}  // namespace

void PrepareTableSearch(const RoutineSetting& setting, Assembler& out) {
  out.StoreLocal(kStackPointer, kReturnSpill, setting.query, k64);
  out.Overlap();
  SaveRegisters(setting, out);
}

void WriteTableSearch(const RoutineSetting& setting, Assembler& out) {
  SearchWriter(setting, out).Write();
}

}  // namespace cudaguard::instrument::sass
