#include "instrument/sass/tensor_routine.h"

#include <cstddef>

#include "instrument/device/table_layout.h"
#include "instrument/device/tensor_map.h"
#include "instrument/sass/table_search.h"

namespace cudaguard::instrument::sass {
namespace {

using enum Compare;
using enum Width;
using namespace tensor_map;

class TensorWriter {
 public:
  TensorWriter(const RoutineSetting& setting, Assembler& out) : setting_(setting), out_(out) {}

  void Write() {
    SaveRegisters(setting_, out_);
    out_.StoreLocal(kStackPointer, kReturnSpill, setting_.query, k64);
    out_.LoadLocal(map_, kStackPointer, kAddressSpill, k64);
    out_.StoreLocal(kStackPointer, kMapSpill, map_, k32);
    Measure();
    out_.StoreLocal(kStackPointer, kAddressSpill, start_, k64);
    out_.StoreLocal(kStackPointer, kEndSpill, box_end_, k64);
    out_.StoreLocal(kStackPointer, kTensorEndSpill, tensor_end_, k64);
    WriteTableSearch(setting_, setting_.query, out_);
    out_.LoadLocal(setting_.query, kStackPointer, kReturnSpill, k64);
    Approve();
    out_.LoadLocal(setting_.quad, kStackPointer, kPredicateSpill, k32);
    RestoreRegisters(setting_, out_);
    out_.Move(setting_.query + 1, Register(kZero));
    out_.Return(setting_.query);
  }

 private:
  // Predicates. The search spares the last.
  static constexpr int kTest = 0, kInRank = 1, kOutside = 3, kMeasured = 5;

  void LoadWord(int result, int word) { out_.LoadGlobal(result, map_, 4 * word, k32); }

  void RequireZero(int word, uint32_t bits) {
    LoadWord(x_, word);
    out_.BitAnd(x_, x_, Number(bits));
    out_.Test(kMeasured, x_, kEqual, Register(kZero), And(kMeasured));
  }

  // Into `stride_`.
  void FindElementBytes() {
    LoadWord(x_, kFormat);
    out_.ShiftRight(last_dimension_, x_, Number(kRankShift));
    out_.BitAnd(last_dimension_, last_dimension_, Number(7));
    out_.ShiftRight(x_, x_, Number(kTypeShift - 2));
    out_.BitAnd(x_, x_, Number(15 << 2));
    out_.Test(kTest, x_, kGreaterOrEqual, Number(32));
    out_.Move(stride_, Number(kBytesByType & UINT32_MAX));
    out_.If(kTest).Move(stride_, Number(kBytesByType >> 32));
    out_.BitAnd(x_, x_, Number(31));
    out_.ShiftRight(stride_, stride_, Register(x_));
    out_.BitAnd(stride_, stride_, Number(15));
    out_.Test(kMeasured, stride_, kUnequal, Register(kZero));
  }

  // As ReachOfBox does, but it also gives up on strides of 64 GiB and on 2^28 rows.
  void Measure() {
    FindElementBytes();
    RequireZero(kFormat, kNotTiledOrInterleaved);
    RequireZero(kSteps, kAllSteps);
    RequireZero(kStrideTops, 0xffff);
    out_.LoadGlobal(start_, map_, 0, k64);
    for (const int end : {box_end_, tensor_end_}) out_.MultiplyAddToPair(end, stride_, 1, start_);
    out_.SetPredicate(kOutside, kTrue + kNot);
    for (int dimension = 0; dimension < kMostTensorRank; ++dimension) AddDimension(dimension);
    for (const int half : {0, 1}) out_.If(kOutside).Move(box_end_ + half, Register(start_ + half));
  }

  void AddDimension(int dimension) {
    constexpr int64_t kNegative = int64_t{1} << 31;
    out_.Test(kInRank, last_dimension_, kGreaterOrEqual, Number(dimension));
    LoadWord(size_, kSizes + dimension);
    out_.LoadLocal(last_, kStackPointer, kCornerSpill + 4 * dimension, k32);
    out_.Test(kTest, last_, kLess, Number(kNegative), And(kInRank));
    out_.If(kTest).Test(kOutside, last_, kGreater, Register(size_), Or(kOutside));
    LoadWord(x_, dimension == 0 ? kSteps : kBoxSizes);
    out_.ShiftRight(x_, x_, Number(dimension == 0 ? 24 : 8 * (dimension - 1)));
    out_.BitAnd(x_, x_, Number(0xff));
    out_.Add(last_, last_, Register(x_));
    out_.If(kInRank).Test(kOutside, last_, kGreaterOrEqual, Number(kNegative), Or(kOutside));
    out_.Test(kTest, last_, kGreater, Register(size_));
    out_.If(kTest).Move(last_, Register(size_));
    if (dimension != 0) {
      // These strides count 16 bytes.
      out_.If(kInRank).Test(kMeasured, size_, kLess, Number(1 << 28), And(kMeasured));
      LoadWord(stride_, kStrides + dimension - 1);
      for (const int count : {last_, size_}) out_.ShiftLeft(count, count, Number(4));
    }
    out_.If(kInRank).MultiplyAddToPair(box_end_, last_, Register(stride_), box_end_);
    out_.If(kInRank).MultiplyAddToPair(tensor_end_, size_, Register(stride_), tensor_end_);
  }

  // Nothing is known against a map that we cannot measure, or one of memory outside the table.
  void Approve() {
    constexpr int kKnown = TableSearch::kFound, kSuspect = kTest;
    const int node = TableSearch(setting_).node, field = box_end_;
    out_.SetPredicate(kKnown, kKnown, kMeasured);
    out_.LoadLocal(tensor_end_, kStackPointer, kTensorEndSpill, k64);
    out_.If(kKnown).LoadGlobal(field, node, offsetof(TableNode, end), k64);
    out_.TestPair(kSuspect, tensor_end_, kGreater, Register(field));
    out_.If(kKnown).LoadGlobal(field, node, offsetof(TableNode, freed_at), k64);
    out_.TestPair(kSuspect, field, kGreater, Register(kZero), Or(kSuspect));
    out_.SetPredicate(kSuspect, kSuspect, kKnown);
    out_.ShiftRight(size_, setting_.query + 1, Number(8));
    out_.MoveStackTop(last_);
    out_.MultiplyAdd(size_, size_, CacheOffset(0, 1), last_);
    out_.LoadLocal(last_, kStackPointer, kMapSpill, k32);
    out_.If(kSuspect + kNot).StoreLocal(size_, setting_.caches + kApprovedMap, last_, k32);
  }

  const RoutineSetting& setting_;
  Assembler& out_;
  // Pairs.
  const int start_ = TableSearch(setting_).address, map_ = setting_.pairs[1];
  const int box_end_ = setting_.quad, tensor_end_ = setting_.quad + 2;
  // Single registers. A map stores sizes less one.
  const int size_ = setting_.pairs[2], last_ = setting_.pairs[2] + 1;
  const int stride_ = setting_.pairs[3], last_dimension_ = setting_.pairs[3] + 1;
  const int x_ = setting_.query;
};

}  // namespace

void WriteTensorRoutine(const RoutineSetting& setting, Assembler& out) {
  TensorWriter(setting, out).Write();
}

}  // namespace cudaguard::instrument::sass
