#include "instrument/sass/tensor_routine.h"

#include <array>
#include <cstddef>

#include "instrument/device/abi.h"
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
    PrepareTableSearch(setting_, out_);
    out_.LoadLocal(map_, kStackPointer, kAddressSpill, k64);
    const size_t recalled = Recall();
    out_.StoreLocal(kStackPointer, kMapSpill, map_, k32);
    ReadFormat();
    NoteBoxBytes();
    Measure();
    out_.StoreLocal(kStackPointer, kAddressSpill, start_, k64);
    out_.StoreLocal(kStackPointer, kEndSpill, box_end_, k64);
    out_.StoreLocal(kStackPointer, kTensorEndSpill, tensor_end_, k64);
    WriteTableSearch(setting_, out_);
    Approve();
    out_.Land(recalled);
    out_.LoadLocal(setting_.quad, kStackPointer, kPredicateSpill, k32);
    RestoreRegisters(setting_, out_);
    out_.Move(setting_.query + 1, Register(kZero));
    out_.Return(setting_.query);
  }

 private:
  // Predicates. The search spares the last two.
  static constexpr int kTest = 0, kInRank = 1, kTiled = 2, kOutside = 3, kMeasured = 5,
                       kWholeBox = 6;

  void LoadWord(int result, int word) { out_.LoadGlobal(result, map_, 4 * word, k32); }

  int RecentMap(int index) const {
    return CacheOffset(setting_.caches, setting_.recent_maps + index) + kBoxBytes;
  }

  // Into the pairs that it returns, each with a box's bytes and then the map's lower half.
  std::array<int, kRecentMaps> LoadRecentMaps() {
    static_assert(kApprovedMap == kBoxBytes + 4);
    const std::array<int, kRecentMaps> pairs = {start_, box_end_, tensor_end_, stride_};
    out_.MoveStackTop(last_);
    for (int index = 0; index < kRecentMaps; ++index) {
      if (index != 0) out_.Overlap();
      out_.LoadLocal(pairs[index], last_, RecentMap(index), k64);
    }
    return pairs;
  }

  // Returns the branch that is taken if the site's cache could be filled from a recent one.
  size_t Recall() {
    constexpr int kFound = kInRank;
    FindCache();
    out_.SetPredicate(kFound, kTrue + kNot);
    for (const int pair : LoadRecentMaps()) {
      out_.Test(kTest, pair + 1, kEqual, Register(map_));
      out_.If(kTest).StoreLocal(size_, setting_.caches + kBoxBytes, pair, k64);
      out_.If(kTest).SetPredicate(kFound, kTrue);
    }
    return out_.BranchIfAll(kFound);
  }

  // The site's cache becomes the most recent.
  void Remember(int where) {
    const std::array<int, kRecentMaps> pairs = LoadRecentMaps();
    out_.LoadLocal(pairs.back(), size_, setting_.caches + kBoxBytes, k64);
    for (int index = 0; index < kRecentMaps; ++index) {
      if (index != 0) out_.Overlap();
      out_.If(where).StoreLocal(last_, RecentMap((index + 1) % kRecentMaps), pairs[index], k64);
    }
  }

  void TestZero(int result, int word, uint32_t bits, Combine combine = {}) {
    out_.BitAnd(x_, word, Number(bits));
    out_.Test(result, x_, kEqual, Register(kZero), combine);
  }

  // Leaves an element's bytes in `stride_`.
  void ReadFormat() {
    LoadWord(size_, kFormat);
    out_.ShiftRight(last_dimension_, size_, Number(kRankShift));
    out_.BitAnd(last_dimension_, last_dimension_, Number(7));
    out_.ShiftRight(x_, size_, Number(kTypeShift - 2));
    out_.BitAnd(x_, x_, Number(15 << 2));
    out_.Test(kTest, x_, kGreaterOrEqual, Number(32));
    out_.Move(stride_, Number(kBytesByType & UINT32_MAX));
    out_.If(kTest).Move(stride_, Number(kBytesByType >> 32));
    out_.BitAnd(x_, x_, Number(31));
    out_.ShiftRight(stride_, stride_, Register(x_));
    out_.BitAnd(stride_, stride_, Number(15));
    out_.Test(kMeasured, stride_, kUnequal, Register(kZero));
    TestZero(kMeasured, size_, kNotTiledOrInterleaved & ~kIsIm2col, And(kMeasured));
    TestZero(kTiled, size_, kIsIm2col);
    LoadWord(size_, kSteps);
    TestZero(kWholeBox, size_, kAllSteps, And(kTiled));
  }

  // Into `x_`, less one.
  void LoadBoxSize(int dimension) {
    LoadWord(x_, dimension == 0 ? kSteps : kBoxSizes);
    out_.ShiftRight(x_, x_, Number(dimension == 0 ? 24 : 8 * (dimension - 1)));
    out_.BitAnd(x_, x_, Number(0xff));
  }

  // Divides `x_` by that dimension's step.
  void DivideByStep(int dimension) {
    const int step = last_, quotient = size_;
    const size_t has_none = out_.BranchIfAll(kWholeBox);
    LoadWord(step, kSteps);
    out_.ShiftRight(step, step, Number(int64_t{3} * dimension));
    out_.BitAnd(step, step, Number(7));
    out_.Test(kTest, step, kEqual, Register(kZero), Or(kTiled + kNot));
    const size_t is_one = out_.BranchIfAll(kTest);
    out_.Add(step, step, Number(1));
    out_.Move(quotient, Number(-1));
    const size_t again = out_.position();
    out_.Add(quotient, quotient, Number(1));
    out_.Subtract(x_, x_, Register(step), kTest);
    out_.Aim(out_.BranchIfAll(kTest), again);
    out_.Move(x_, Register(quotient));
    out_.Land(has_none);
    out_.Land(is_one);
  }

  // Leaves the site's cache, but for a constant, in `size_`.
  void FindCache() {
    out_.ShiftRight(size_, setting_.query + 1, Number(8));
    out_.MoveStackTop(last_);
    out_.MultiplyAdd(size_, size_, CacheOffset(0, 1), last_);
  }

  // An im2col box is one row of channels for each pixel.
  void NoteBoxBytes() {
    const int bytes = box_end_;
    out_.Move(bytes, Register(stride_));
    for (int dimension = 0; dimension < kMostTensorRank; ++dimension) {
      out_.Test(kInRank, last_dimension_, kGreaterOrEqual, Number(dimension),
                And(dimension == 0 ? kTrue : kTiled));
      LoadBoxSize(dimension);
      DivideByStep(dimension);
      out_.If(kInRank).MultiplyAdd(bytes, bytes, Register(x_), bytes);
    }
    LoadWord(x_, kPixels);
    out_.BitAnd(x_, x_, Number(kMostPixels - 1));
    out_.If(kTiled + kNot).MultiplyAdd(bytes, bytes, Register(x_), bytes);
    out_.If(kMeasured + kNot).Move(bytes, Register(kZero));
    FindCache();
    out_.StoreLocal(size_, setting_.caches + kBoxBytes, bytes, k32);
    // The judge may let this map pass, and the cache must not vouch for the last one's box.
    out_.Move(last_, Number(-1));
    out_.StoreLocal(size_, setting_.caches + kApprovedMap, last_, k32);
  }

  // As ReachOfBox does, but it gives up on strides of 64 GiB and on 2^28 rows.
  void Measure() {
    LoadWord(x_, kStrideTops);
    TestZero(kMeasured, x_, 0xffff, And(kMeasured));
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
    LoadBoxSize(dimension);
    out_.If(kWholeBox).Add(last_, last_, Register(x_));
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
    constexpr int kKnown = TableSearch::kFound, kSuspect = kTest, kUnmeasured = kInRank;
    const int node = TableSearch(setting_).node, field = box_end_;
    out_.SetPredicate(kKnown, kKnown, kMeasured);
    out_.LoadLocal(tensor_end_, kStackPointer, kTensorEndSpill, k64);
    out_.If(kKnown).LoadGlobal(field, node, offsetof(TableNode, end), k64);
    out_.TestPair(kSuspect, tensor_end_, kGreater, Register(field));
    out_.If(kKnown).LoadGlobal(field, node, offsetof(TableNode, freed_at), k64);
    out_.TestPair(kSuspect, field, kGreater, Register(kZero), Or(kSuspect));
    out_.SetPredicate(kSuspect, kSuspect, kKnown);
    FindCache();
    out_.LoadLocal(last_, kStackPointer, kMapSpill, k32);
    out_.If(kSuspect + kNot).StoreLocal(size_, setting_.caches + kApprovedMap, last_, k32);
    out_.SetPredicate(kUnmeasured, kSuspect, kWholeBox + kNot);
    out_.If(kMeasured + kNot).SetPredicate(kUnmeasured, kTrue);
    CountUnknownAccess(kUnmeasured);
    FindCache();
    Remember(kSuspect + kNot);
  }

  // The host reads the count itself once the mailbox has a number.
  void CountUnknownAccess(int where) {
    const int runtime = box_end_;
    const size_t none = out_.BranchIfAll(where + kNot);
    out_.LoadConstant(runtime, kZero,
                      setting_.header + static_cast<int>(offsetof(LaunchHeader, runtime)), k64);
    out_.TestPair(where, runtime, kGreater, Register(kZero), And(where));
    out_.Move(last_, Number(1));
    out_.If(where).AtomicAdd(size_, runtime, offsetof(Runtime, unknown_accesses), last_);
    out_.Test(where, size_, kEqual, Register(kZero), And(where));
    out_.If(where).LoadGlobal(runtime, runtime, offsetof(Runtime, mailbox), k64);
    out_.If(where).StoreGlobal(runtime, offsetof(Mailbox, unknown_accesses), last_, k32);
    out_.Land(none);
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
