#include "instrument/sass/judge_routine.h"

#include <bit>
#include <cstddef>

#include "instrument/device/abi.h"
#include "instrument/device/table_layout.h"

namespace cudaguard::instrument::sass {
namespace {

// The fields of a packed Query's two words.
constexpr Field kSizeLog{0, 3}, kIsShared{3, 1}, kAllowed{4, 3}, kWrites{7, 1}, kQueryOffset{8, 24};
constexpr Field kCondition{0, 4}, kQueryGuard{4, 4}, kRootCount{8, 2}, kFirstRoot{10, 6},
    kId{16, 16};

constexpr int kMostDepth = 128;
constexpr int kMostProbes = 16;
// A loop may be waiting for what a denied access never brings, so in the end it is let fault.
constexpr int kMostDenials = 1 << 22;
constexpr int kNullBytes = 1 << 16;
constexpr int kMostPolls = 4096;

// Predicates.
constexpr int kOpen = 0;  // The lane's access is not yet known to be fine.
constexpr int kDeny = 1, kSearching = 2, kFound = 3, kTest = 4, kShared = 5, kCarry = 6;

using enum Compare;
using enum Width;

Source SceneNumber(Scene scene) { return Number(static_cast<int>(scene)); }

template <typename Move>
void ForEachSavedPair(const RoutineSetting& setting, Assembler& out, Move move) {
  int at = kQuerySpill;
  for (const int pair : setting.pairs) {
    move(pair, at -= 8);
    out.Overlap();
  }
  move(setting.quad, at - 8);
  out.Overlap();
  move(setting.quad + 2, at - 16);
}

class RoutineWriter {
 public:
  RoutineWriter(const RoutineSetting& setting, Assembler& out) : setting_(setting), out_(out) {}

  void Write() {
    SaveRegisters(setting_, out_);
    ReadQuery();
    NoteTouches();
    PassIfWithinRoots();
    const size_t all_fine = out_.BranchIfAll(kOpen + kNot);
    LookUp();
    if (setting_.has_caches) FillCache();
    PassIfRootlessAndFine();
    const size_t nothing_to_tell = out_.BranchIfAll(kOpen + kNot);
    Tell();
    out_.Land(all_fine);
    out_.Land(nothing_to_tell);
    Leave();
  }

 private:
  void Extract(int result, int word, Field field) {
    out_.ShiftRight(result, word, Number(field.at));
    out_.BitAnd(result, result, Number((1 << field.bits) - 1));
  }
  void Header(int result, size_t field, Width width = k64) {
    out_.LoadConstant(result, kZero, setting_.header + static_cast<int>(field), width);
  }
  void SharedBytes(int result) { Header(result, sizeof(LaunchHeader), k32); }

  // Leaves in `result` whether the predicate that the query names held at the site.
  void Recall(int result, Field field, Combine combine = {}) {
    out_.LoadLocal(y_, kStackPointer, kPredicateSpill, k32);
    out_.BitOr(y_, y_, Number(1 << kTrue));
    // The second byte has the negated ones.
    out_.BitXor(y_ + 1, y_, Number(0xff));
    out_.MultiplyAdd(y_, y_ + 1, 256, y_);
    Extract(y_ + 1, query_ + 1, field);
    out_.ShiftRight(y_, y_, Register(y_ + 1));
    out_.BitAnd(y_, y_, Number(1));
    out_.Test(result, y_, kUnequal, Register(kZero), combine);
  }

  void ReadQuery() {
    out_.SetPredicate(kDeny, kTrue + kNot);
    Header(x_, offsetof(LaunchHeader, runtime));
    out_.TestPair(kOpen, x_, kGreater, Register(kZero));
    Recall(kOpen, kQueryGuard, And(kOpen));
    Recall(kOpen, kCondition, And(kOpen));
    out_.LoadLocal(address_, kStackPointer, kAddressSpill, k64);
    out_.ShiftRight(x_, query_, Number(kQueryOffset.at), true);
    out_.ShiftRight(x_ + 1, query_, Number(31), true);
    out_.Add(address_, address_, Register(x_), kCarry);
    out_.AddWithCarry(address_ + 1, address_ + 1, Register(x_ + 1), kCarry);
    Extract(x_, query_, kIsShared);
    out_.Test(kShared, x_, kUnequal, Register(kZero));
    // The top byte is the block's rank in its cluster.
    out_.If(kShared).BitAnd(address_, address_, Number(0xff'ffff));
    out_.If(kShared).Move(address_ + 1, Register(kZero));
    Size(x_);
    out_.MultiplyAddToPair(end_, x_, 1, address_);
    if (!setting_.has_tensor_copies) return;
    TestTensorCopy(kTest);
    out_.If(kTest).LoadLocal(end_, kStackPointer, kEndSpill, k64);
  }

  // Overwrites `y_`.
  void TestTensorCopy(int result) {
    Extract(y_, query_, kSizeLog);
    out_.Test(result, y_, kEqual, Number(std::countr_zero(unsigned{kTensorMapBytes})));
  }

  // See Watch.
  void NoteTouches() {
    const auto field = [&](int result, size_t offset) {
      out_.LoadConstant(
          result, scene_,
          setting_.header + static_cast<int>(offsetof(LaunchHeader, watches) + offset), k64);
    };
    Header(x_, offsetof(LaunchHeader, touches));
    out_.TestPair(kTest, x_, kGreater, Register(kZero));
    if (setting_.has_tensor_copies) {
      // Its box need not hold the tensor's start.
      TestTensorCopy(kSearching);
      out_.SetPredicate(kTest, kTest, kSearching + kNot);
    }
    const size_t unwatched = out_.BranchIfAll(kTest + kNot);
    Extract(y_, query_, kWrites);
    out_.MultiplyAddToPair(node_, y_, offsetof(Touches, write), x_);
    out_.Move(scene_, Register(kZero));
    const size_t again = out_.position();
    field(x_, offsetof(Watch, whole.end));
    out_.TestPair(kTest, address_, kLess, Register(x_), And(kOpen));
    field(x_, offsetof(Watch, from));
    out_.TestPair(kTest, address_, kGreaterOrEqual, Register(x_), And(kTest));
    out_.Subtract(y_ + 1, address_, Register(x_), kTrue);
    out_.BitXor(y_ + 1, y_ + 1, Number(-1));
    out_.ShiftRight(y_, query_ + 1, Number(kId.at));
    out_.If(kTest).AtomicMaxOfPair(node_, y_);
    out_.AddToPair(node_, node_, sizeof(Touches), kCarry);
    out_.Add(scene_, scene_, Number(sizeof(Watch)));
    out_.Test(kTest, scene_, kLess, Number(kMaxWatches * sizeof(Watch)));
    out_.Aim(out_.BranchIfAll(kTest), again);
    out_.Land(unwatched);
  }

  void Size(int result) {
    Extract(result + 1, query_, kSizeLog);
    out_.Move(result, Number(1));
    out_.ShiftLeft(result, result, Register(result + 1));
  }

  // Leaves the roots' count in `scene_`, and the first one's place among them in `scene_ + 1`.
  void FindRoots() {
    Extract(scene_, query_ + 1, kRootCount);
    Extract(scene_ + 1, query_ + 1, kFirstRoot);
    out_.MultiplyAdd(scene_ + 1, scene_ + 1, sizeof(RootFacts), kZero);
  }
  int RootField(int root, size_t field) const {
    return setting_.header + static_cast<int>(sizeof(LaunchHeader) + sizeof(SharedFacts) +
                                              root * sizeof(RootFacts) + field);
  }

  void Close(int where) { out_.SetPredicate(kOpen, kOpen, where + kNot); }

  void PassIfWithinRoots() {
    SharedBytes(x_);
    out_.Test(kTest, end_, kLessOrEqual, Register(x_), And(kShared));
    Close(kTest);
    FindRoots();
    for (int root = 0; root < kMostRootsOfSite; ++root) {
      out_.Test(kTest, scene_, kGreater, Number(root));
      out_.If(kTest).LoadConstant(x_, scene_ + 1, RootField(root, offsetof(RootFacts, begin)), k64);
      out_.If(kTest).LoadConstant(y_, scene_ + 1, RootField(root, offsetof(RootFacts, end)), k64);
      out_.TestPair(kTest, address_, kGreaterOrEqual, Register(x_), And(kTest));
      out_.TestPair(kTest, end_, kLessOrEqual, Register(y_), And(kTest));
      Close(kTest);
    }
  }

  void RuntimeField(int result, size_t field) {
    Header(result, offsetof(LaunchHeader, runtime));
    out_.LoadGlobal(result, result, static_cast<int>(field), k64);
  }
  void Table(int result) {
    RuntimeField(result,
                 setting_.has_caches ? offsetof(Runtime, table_copy) : offsetof(Runtime, table));
  }

  // Sets kFound, and `node_` to the node of that layer around the address. `scene_ + 1` counts.
  void Search(int layer) {
    out_.SetPredicate(kFound, kTrue + kNot);
    out_.SetPredicate(kSearching, kOpen, kShared + kNot);
    RuntimeField(y_, offsetof(Runtime, table_bytes));
    out_.ShiftRight(y_ + 1, y_, Number(std::countr_zero(sizeof(TableNode))));
    Table(x_);
    out_.StoreLocal(kStackPointer, kAddressSpill, x_, k64);
    out_.LoadGlobal(y_, x_, static_cast<int>(offsetof(TableHeader, roots)) + 4 * layer, k32);
    out_.Move(scene_ + 1, Register(kZero));
    const size_t again = out_.position();
    // The host may be changing the table, so neither an index nor the depth is trusted.
    out_.Add(scene_ + 1, scene_ + 1, Number(1));
    out_.Test(kSearching, y_, kUnequal, Register(kZero), And(kSearching));
    out_.Test(kSearching, y_, kLess, Register(y_ + 1), And(kSearching));
    out_.Test(kSearching, scene_ + 1, kLess, Number(kMostDepth), And(kSearching));
    const size_t done = out_.BranchIfAll(kSearching + kNot);
    out_.LoadLocal(x_, kStackPointer, kAddressSpill, k64);
    out_.If(kSearching).MultiplyAddToPair(node_, y_, sizeof(TableNode), x_);
    out_.If(kSearching).LoadGlobal(x_, node_, offsetof(TableNode, region_begin), k64);
    out_.TestPair(kTest, address_, kLess, Register(x_), And(kSearching));
    out_.If(kSearching).LoadGlobal(x_, node_, offsetof(TableNode, region_end), k64);
    out_.TestPair(kCarry, address_, kGreaterOrEqual, Register(x_), And(kSearching));
    out_.If(kSearching).Move(y_, Register(kZero));
    out_.If(kSearching).SetPredicate(kFound, kTest + kNot, kCarry + kNot);
    out_.If(kTest).LoadGlobal(y_, node_, offsetof(TableNode, children), k32);
    out_.If(kCarry).LoadGlobal(y_, node_, offsetof(TableNode, children) + 4, k32);
    out_.Branch(again);
    out_.Land(done);
  }

  // Where a node was found, sets `scene_`, and kSearching if it is freed.
  void Describe() {
    const auto load = [&](int result, size_t field) {
      out_.If(kFound).LoadGlobal(result, node_, static_cast<int>(field), k64);
    };
    load(x_, offsetof(TableNode, begin));
    load(y_, offsetof(TableNode, end));
    out_.If(kFound).Move(scene_, SceneNumber(Scene::kBeside));
    out_.TestPair(kTest, address_, kGreaterOrEqual, Register(x_), And(kFound));
    out_.TestPair(kTest, end_, kLessOrEqual, Register(y_), And(kTest));
    out_.If(kTest).Move(scene_, SceneNumber(Scene::kLive));
    out_.TestPair(kCarry, address_, kEqual, Register(x_));
    out_.TestPair(kCarry, end_, kEqual, Register(y_), Or(kCarry));
    out_.SetPredicate(kCarry, kCarry, kTest);
    out_.If(kCarry).Move(scene_, SceneNumber(Scene::kEdge));
    const Source sequence = Register(y_);
    Header(y_, offsetof(LaunchHeader, sequence));
    load(x_, offsetof(TableNode, freed_at));
    out_.TestPair(kSearching, x_, kGreater, Register(kZero), And(kFound));
    out_.TestPair(kSearching, x_, kLessOrEqual, sequence, And(kSearching));
    out_.SetPredicate(kCarry, kSearching, kTest);
    out_.If(kCarry).Move(scene_, SceneNumber(Scene::kFreed));
    load(x_, offsetof(TableNode, allocated_at));
    out_.TestPair(kTest, x_, kGreater, sequence, And(kFound));
    out_.If(kTest).Move(scene_, SceneNumber(Scene::kNewer));
  }

  void DenyIfRootIsUnreachable() {
    Extract(x_, query_ + 1, kRootCount);
    out_.Test(kTest, x_, kEqual, Number(1), And(kFound + kNot));
    Extract(x_, query_ + 1, kFirstRoot);
    out_.MultiplyAdd(x_, x_, sizeof(RootFacts), kZero);
    out_.If(kTest).LoadConstant(y_, x_, RootField(0, offsetof(RootFacts, root)), k64);
    out_.Test(kTest, y_ + 1, kEqual, Register(address_ + 1), And(kTest));
    out_.If(kTest).LoadConstant(y_, x_, RootField(0, offsetof(RootFacts, is_unreachable)), k32);
    out_.If(kTest).Test(kDeny, y_, kUnequal, Register(kZero), Or(kDeny));
  }

  // Only what would fault is denied. kSearching says that the allocation is freed.
  void DecideDenial() {
    out_.Test(kDeny, scene_, kGreater, SceneNumber(Scene::kNewer), And(kFound));
    out_.If(kDeny).LoadGlobal(y_, node_, offsetof(TableNode, mapped_after), k64);
    out_.If(kDeny).LoadGlobal(x_, node_, offsetof(TableNode, end), k64);
    out_.MultiplyAddToPair(x_, y_, 1, x_);
    out_.TestPair(kTest, end_, kGreater, Register(x_));
    static_assert(offsetof(TableNode, mapped_before) == offsetof(TableNode, mapped_after) + 4 &&
                  offsetof(TableNode, mapped_when_freed) == offsetof(TableNode, mapped_after) + 6);
    out_.BitAnd(y_, y_ + 1, Number(0xff'0000));
    out_.If(kSearching).Test(kTest, y_, kEqual, Register(kZero), Or(kTest));
    // The table has no room to say that a guarded allocation's whole first page is mapped.
    out_.If(kDeny).LoadGlobal(x_, node_, offsetof(TableNode, begin), k64);
    out_.BitAnd(x_, x_, Number(-kPageBytes));
    out_.BitAnd(y_, y_ + 1, Number(0xffff));
    out_.MultiplyAddToPair(y_, y_, 1, address_);
    out_.TestPair(kTest, y_, kLess, Register(x_), Or(kTest));
    out_.SetPredicate(kDeny, kDeny, kTest);
    out_.Test(kTest, address_ + 1, kEqual, Register(kZero), And(kShared + kNot));
    out_.If(kTest).Test(kDeny, address_, kLess, Number(kNullBytes));
    out_.Test(kDeny, address_ + 1, kGreaterOrEqual, Number(kUpperHalves), Or(kDeny));
    DenyIfRootIsUnreachable();
    SharedBytes(x_);
    out_.Add(x_, x_, Number(kSharedUnit - 1));
    out_.BitAnd(x_, x_, Number(-kSharedUnit));
    out_.If(kShared).Test(kDeny, end_, kGreater, Register(x_));
    Extract(x_, query_, kAllowed);
    out_.Test(kDeny, x_, kUnequal, Number(kTrue), And(kDeny));
  }

  // Leaves `scene_`, kDeny, and in `node_` the innermost node, or 0.
  void LookUp() {
    out_.Move(scene_, SceneNumber(Scene::kNothing));
    Search(static_cast<int>(Layer::kAllocations));
    Describe();
    DecideDenial();
    out_.If(kFound + kNot).Move(node_, Register(kZero));
    out_.If(kFound + kNot).Move(node_ + 1, Register(kZero));
    out_.StoreLocal(kStackPointer, kNodeSpill, node_, k64);
    Search(static_cast<int>(Layer::kPoolBlocks));
    out_.Test(kFound, scene_, kGreaterOrEqual, SceneNumber(Scene::kLive), And(kFound));
    Describe();
    out_.If(kFound + kNot).LoadLocal(node_, kStackPointer, kNodeSpill, k64);
    out_.TestPair(kFound, node_, kGreater, Register(kZero));
  }

  // kTest: a rootless access that needs no report. Nothing is known against memory outside the
  // table.
  void TestRootlessAndFine() {
    Extract(x_, query_ + 1, kRootCount);
    out_.Test(kTest, scene_, kLessOrEqual, SceneNumber(Scene::kNewer));
    out_.Test(kTest, scene_, kGreaterOrEqual, SceneNumber(Scene::kLive), Or(kTest));
    out_.Test(kTest, x_, kEqual, Register(kZero), And(kTest));
    out_.If(kTest).SetPredicate(kTest, kDeny + kNot, kShared + kNot);
  }

  void FillCache() {
    TestRootlessAndFine();
    out_.SetPredicate(kSearching, kOpen, kTest);
    if (setting_.has_tensor_copies) {
      // Their caches hold something else.
      TestTensorCopy(kTest);
      out_.SetPredicate(kSearching, kSearching, kTest + kNot);
    }
    Extract(x_, query_ + 1, kFirstRoot);
    out_.MoveStackTop(x_ + 1);
    out_.MultiplyAdd(scene_ + 1, x_, CacheOffset(0, 1), x_ + 1);
    out_.BitAnd(x_, address_, Number(-kPageBytes));
    out_.Move(x_ + 1, Register(address_ + 1));
    out_.AddToPair(y_, x_, kPageBytes, kCarry);
    out_.If(kFound).LoadGlobal(x_, node_, offsetof(TableNode, begin), k64);
    out_.If(kFound).LoadGlobal(y_, node_, offsetof(TableNode, end), k64);
    out_.If(kSearching).StoreLocal(scene_ + 1, setting_.caches, x_, k64);
    out_.Subtract(x_, end_, Register(address_), kTrue);
    out_.Subtract(y_, y_, Register(x_), kCarry);
    out_.AddWithCarry(y_ + 1, y_ + 1, Number(-1), kCarry);
    out_.If(kSearching).StoreLocal(scene_ + 1, setting_.caches + 8, y_, k64);
  }

  void PassIfRootlessAndFine() {
    TestRootlessAndFine();
    Close(kTest);
  }

  // Finds or takes the tally of this tag, site and scene, and counts. Leaves the key in `y_`, and
  // kFound in the lane that took it.
  void Count() {
    out_.StoreLocal(kStackPointer, kNodeSpill, node_, k64);
    out_.BitAnd(y_, query_ + 1, Number(~0xffff));
    out_.BitOr(y_, y_, Register(scene_));
    Header(y_ + 1, offsetof(LaunchHeader, tag), k32);
    out_.MultiplyAdd(scene_, y_ + 1, 0x2545'f491, y_);
    out_.MultiplyAdd(scene_, scene_, 0x1e37'79b1, kZero);
    out_.ShiftRight(scene_, scene_, Number(16));
    out_.Add(scene_ + 1, scene_, Number(kMostProbes));
    out_.SetPredicate(kFound, kTrue + kNot);
    out_.SetPredicate(kSearching, kOpen);
    const size_t again = out_.position();
    Header(x_, offsetof(LaunchHeader, runtime));
    out_.BitAnd(end_, scene_, Number(2 * kMaxSightings - 1));
    out_.If(kSearching).MultiplyAddToPair(node_, end_, sizeof(SightingTally), x_);
    out_.Move(x_, Register(kZero));
    out_.Move(x_ + 1, Register(kZero));
    out_.If(kSearching).CompareAndSwapPair(end_, node_, offsetof(Runtime, sighting_tallies), x_);
    // No tag is 0.
    out_.If(kSearching).Test(kFound, end_ + 1, kEqual, Register(kZero));
    out_.Test(kTest, end_, kUnequal, Register(y_));
    out_.Test(kTest, end_ + 1, kUnequal, Register(y_ + 1), Or(kTest));
    out_.If(kSearching).Test(kSearching, end_ + 1, kUnequal, Register(kZero), And(kTest));
    out_.Add(scene_, scene_, Number(1));
    out_.Test(kSearching, scene_, kLess, Register(scene_ + 1), And(kSearching));
    const size_t done = out_.BranchIfAll(kSearching + kNot);
    out_.Branch(again);
    out_.Land(done);
    out_.Move(x_, Number(1));
    out_.If(kOpen).AtomicAdd(
        end_, node_, offsetof(Runtime, sighting_tallies) + offsetof(SightingTally, count), x_);
    out_.Test(kDeny, end_, kLess, Number(kMostDenials), And(kDeny));
  }

  void Tell() {
    Count();
    out_.StoreLocal(kStackPointer, kAddressSpill, node_, k64);
    const size_t told_before = out_.BranchIfAll(kFound + kNot);
    Header(node_, offsetof(LaunchHeader, runtime));
    out_.If(kFound).AtomicAdd(end_, node_, offsetof(Runtime, sightings_used), x_);
    // When the mailbox is full, they all go to a place that is not read.
    out_.Test(kTest, end_, kGreaterOrEqual, Number(kMaxSightings));
    out_.If(kTest).Move(end_, Number(kMaxSightings));
    RuntimeField(x_, offsetof(Runtime, mailbox));
    out_.MultiplyAddToPair(end_, end_, sizeof(Sighting), x_);
    const auto store = [&](size_t field, int value, Width width = k64) {
      out_.If(kFound).StoreGlobal(end_, static_cast<int>(offsetof(Mailbox, sightings) + field),
                                  value, width);
    };
    store(offsetof(Sighting, site_and_scene), y_);
    store(offsetof(Sighting, address), address_);
    Header(x_, offsetof(LaunchHeader, sequence));
    store(offsetof(Sighting, sequence), x_);
    SharedBytes(x_);
    out_.Move(x_ + 1, Register(kZero));
    if (setting_.has_tensor_copies) {
      TestTensorCopy(kTest);
      out_.If(kTest).LoadLocal(x_, kStackPointer, kEndSpill, k64);
    }
    store(offsetof(Sighting, limit), x_);
    out_.LoadLocal(node_, kStackPointer, kNodeSpill, k64);
    out_.TestPair(kTest, node_, kGreater, Register(kZero), And(kFound));
    for (const size_t side : {0, 8}) {
      out_.Move(x_, Register(kZero));
      out_.Move(x_ + 1, Register(kZero));
      out_.If(kTest).LoadGlobal(x_, node_, static_cast<int>(offsetof(TableNode, begin) + side),
                                k64);
      store(offsetof(Sighting, landed_begin) + side, x_);
    }
    TellRoots();
    for (int axis = 0; axis < 3; ++axis) {
      out_.ReadSpecial(x_, Special::kBlockX, axis);
      store(offsetof(Sighting, block) + sizeof(uint32_t) * axis, x_, k32);
      out_.ReadSpecial(x_, Special::kThreadX, axis);
      store(offsetof(Sighting, thread) + sizeof(uint32_t) * axis, x_, k32);
    }
    out_.Move(x_, Number(1));
    out_.SetPredicate(kTest, kFound, kDeny);
    out_.If(kTest).StoreGlobal(end_, offsetof(Mailbox, sightings) + offsetof(Sighting, denied), x_,
                               k32);
    out_.FenceSystem();
    store(offsetof(Sighting, ready), x_, k32);
    out_.FenceSystem();
    out_.Land(told_before);
    WaitUntilTold();
  }

  // The access may be about to fault, which would also stop the warp that is telling of it.
  void WaitUntilTold() {
    out_.LoadLocal(node_, kStackPointer, kAddressSpill, k64);
    out_.Move(x_, Register(kZero));
    out_.If(kFound).Move(x_, Number(1));
    out_.Move(scene_, Register(kZero));
    out_.SetPredicate(kSearching, kOpen);
    const size_t again = out_.position();
    out_.If(kSearching)
        .AtomicAdd(y_, node_,
                   offsetof(Runtime, sighting_tallies) + offsetof(SightingTally, is_told), x_);
    out_.Add(scene_, scene_, Number(1));
    out_.Test(kSearching, y_, kEqual, Register(kZero), And(kSearching));
    out_.Test(kSearching, scene_, kLess, Number(kMostPolls), And(kSearching));
    const size_t done = out_.BranchIfAll(kSearching + kNot);
    out_.Branch(again);
    out_.Land(done);
  }

  void TellRoots() {
    FindRoots();
    out_.MultiplyAdd(scene_, scene_, sizeof(RootFacts), scene_ + 1);
    out_.Move(y_, Register(end_));
    out_.Move(y_ + 1, Register(end_ + 1));
    const size_t again = out_.position();
    out_.Test(kTest, scene_ + 1, kLess, Register(scene_), And(kFound));
    const size_t done = out_.BranchIfAll(kTest + kNot);
    out_.LoadConstant(x_, scene_ + 1, RootField(0, 0), k64);
    out_.If(kTest).StoreGlobal(y_, offsetof(Mailbox, sightings) + offsetof(Sighting, roots), x_,
                               k64);
    out_.AddToPair(y_, y_, 8, kCarry);
    out_.Add(scene_ + 1, scene_ + 1, Number(8));
    out_.Branch(again);
    out_.Land(done);
  }

  void Leave() {
    Recall(kTest, kQueryGuard);
    out_.If(kOpen).SetPredicate(kTest, kDeny + kNot);
    Extract(y_, query_, kAllowed);
    out_.Move(y_ + 1, Number(1));
    out_.ShiftLeft(y_, y_ + 1, Register(y_));
    out_.LoadLocal(x_, kStackPointer, kPredicateSpill, k32);
    out_.BitOr(x_, x_, Register(y_));
    out_.If(kTest + kNot).BitXor(x_, x_, Register(y_));
    RestoreRegisters(setting_, out_);
    out_.ShiftRight(query_, query_ + 1, Number(kId.at));
    out_.Add(query_, query_, Number(static_cast<int64_t>(setting_.first_stub)));
    out_.MultiplyAdd(query_, query_, sizeof(Instruction), kZero);
    out_.Move(query_ + 1, Register(kZero));
    out_.Return(query_);
  }

  const RoutineSetting& setting_;
  Assembler& out_;
  // Pairs. Names say what they hold for most of the time.
  const int query_ = setting_.query;
  const int address_ = setting_.pairs[0], end_ = setting_.pairs[1];
  const int node_ = setting_.pairs[2], scene_ = setting_.pairs[3];
  const int x_ = setting_.quad, y_ = setting_.quad + 2;
};

}  // namespace

std::array<uint32_t, 2> Query::Pack() const {
  const auto word = [](Instruction bits) { return static_cast<uint32_t>(bits[{0, 32}]); };
  return {word(Instruction()
                   .With(kSizeLog, std::countr_zero(static_cast<unsigned>(access.size)))
                   .With(kIsShared, access.space == Space::kShared)
                   .With(kAllowed, allowed)
                   .With(kWrites, access.writes)
                   .With(kQueryOffset, access.offset)),
          word(Instruction()
                   .With(kCondition, access.condition)
                   .With(kQueryGuard, guard)
                   .With(kRootCount, root_count)
                   .With(kFirstRoot, first_root)
                   .With(kId, id))};
}

void SaveRegisters(const RoutineSetting& setting, Assembler& out) {
  ForEachSavedPair(setting, out,
                   [&](int pair, int at) { out.StoreLocal(kStackPointer, at, pair, k64); });
  out.SavePredicates(setting.quad, kAllPredicates);
  out.StoreLocal(kStackPointer, kPredicateSpill, setting.quad, k32);
}

void RestoreRegisters(const RoutineSetting& setting, Assembler& out) {
  out.RestorePredicates(setting.quad, kAllPredicates);
  ForEachSavedPair(setting, out,
                   [&](int pair, int at) { out.LoadLocal(pair, kStackPointer, at, k64); });
}

void WriteJudgeRoutine(const RoutineSetting& setting, Assembler& out) {
  RoutineWriter(setting, out).Write();
}

}  // namespace cudaguard::instrument::sass
