// What the slow path makes of each kind of address, through rewritten code.
#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"
#include "instrument/device/judge.h"
#include "tests/instrument/checked_run.h"

namespace cudaguard::instrument {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using Report = CheckedRun::Report;

constexpr uint64_t kBase = Interpreter::kDeviceBase + (uint64_t{1} << 44);
constexpr uint64_t kBefore = CheckedRun::kLaunch - 1, kAfter = CheckedRun::kLaunch + 1;

// Offsets from kBase.
constexpr int64_t kGuarded = 0x10000, kOther = 0x20000, kFreed = 0x30000, kFreedLater = 0x40000,
                  kNewer = 0x50000, kOrdered = 0x60000, kPool = 0x100000, kNowhere = 0x900000;

void Populate(CheckedRun& run) {
  const auto add = [&](int64_t at, uint64_t size, uint64_t margin, BoundsTable::Entry entry) {
    entry.begin = kBase + at;
    entry.end = entry.begin + size;
    entry.region_begin = entry.begin - margin;
    entry.region_end = entry.end + margin;
    run.Add(entry);
  };
  add(kGuarded, 1002, 0x1000, {});
  add(kOther, 1024, 0x1000, {});
  add(kFreed, 1024, 0x1000, {.freed_at = kBefore});
  add(kFreedLater, 1024, 0x1000, {.freed_at = kAfter});
  add(kNewer, 1024, 0x1000, {.allocated_at = kAfter});
  add(kOrdered, 1024, 0, {});
  add(kOrdered + 1024, 1024, 0, {});
  add(kPool, 0x100000, 0, {});
  const Layer block = Layer::kPoolBlocks;
  add(kPool, 512, 0, {.layer = block});
  add(kPool + 512, 100, 0, {.layer = block});
  add(kPool + 1024, 512, 0, {.layer = block});
  add(kPool + 1536, 512, 0, {.layer = block, .allocated_at = kAfter});
  add(kPool + 0x8000, 512, 0, {.layer = block});
  add(kPool + 0x9000, 512, 0, {.layer = block, .freed_at = kBefore});
}

// Stores a word at the root plus n. The root is a, or else is loaded from c.
std::string StoreAtOffset(bool loaded) {
  return KernelWith(
      absl::StrCat(loaded ? "ld.global.u64 %d0, [%c];" : "mov.u64 %d0, %a;",
                   "cvta.to.global.u64 %d1, %d0; add.s64 %d2, %d1, %n;\nst.global.u32 [%d2], 7;"));
}

TEST(Verdict, FollowsFromRootAndAddress) {
  const struct {
    const char* why;
    int64_t root, address;
    Verdict want;
  } kCases[] = {
      {"last whole word", kGuarded, kGuarded + 996, Verdict::kFine},
      {"straddles the end", kGuarded, kGuarded + 1000, Verdict::kOutOfBounds},
      {"just before", kGuarded, kGuarded - 4, Verdict::kOutOfBounds},
      {"far past, in nothing", kGuarded, kNowhere, Verdict::kOutOfBounds},
      {"askew", kGuarded, kGuarded + 2, Verdict::kMisaligned},
      {"one-based", kGuarded - 4, kGuarded, Verdict::kFine},
      {"end pointer", kOther + 1024, kOther + 1020, Verdict::kFine},
      {"rebased far away", kNowhere, kOther, Verdict::kFine},
      {"rebased into another's margin", kGuarded - 64, kOther, Verdict::kFine},
      {"in a stranger", kGuarded, kOther + 4, Verdict::kOtherAllocation},
      {"a stranger's first word", kGuarded, kOther, Verdict::kEdgeOfOtherAllocation},
      {"a stranger's last word", kGuarded, kOther + 1020, Verdict::kEdgeOfOtherAllocation},
      {"freed", kFreed, kFreed + 4, Verdict::kUseAfterFree},
      {"freed after the launch was issued", kFreedLater, kFreedLater, Verdict::kFine},
      {"reused since, so its margin says nothing", kNewer - 8, kNewer - 8, Verdict::kFine},
      {"unknown memory", kNowhere, kNowhere + 4, Verdict::kUnknownMemory},
      {"into the next, with no redzone", kOrdered, kOrdered + 1024, Verdict::kNeighbour},
      {"end pointer at the next one's start", kOrdered + 1024, kOrdered + 1020, Verdict::kFine},
      {"one-based, in the last word of the one before", kOrdered + 1020, kOrdered + 1500,
       Verdict::kFine},
      {"into the next block", kPool, kPool + 512, Verdict::kNeighbour},
      {"into the pool's gap", kPool + 512, kPool + 612, Verdict::kOutOfBounds},
      {"before a block, in a gap", kPool + 0x8010, kPool + 0x7ff0, Verdict::kOutOfBounds},
      {"into a neighbour that is newer than the launch", kPool + 1024, kPool + 1536,
       Verdict::kOutOfBounds},
      {"into a distant block", kPool, kPool + 0x8004, Verdict::kOtherAllocation},
      {"end pointer of a block", kPool + 512, kPool, Verdict::kFine},
      {"pool memory in no block", kPool + 0x20000, kPool + 0x20004, Verdict::kFine},
      {"freed block", kPool + 0x9000, kPool + 0x9000, Verdict::kUseAfterFree},
      {"null", -static_cast<int64_t>(kBase), 16 - static_cast<int64_t>(kBase),
       Verdict::kWildPointer},
  };
  for (const bool loaded : {false, true}) {
    for (const auto& c : kCases) {
      SCOPED_TRACE(absl::StrCat(c.why, loaded ? ", loaded" : ", a parameter"));
      CheckedRun run(StoreAtOffset(loaded));
      const uint64_t root = kBase + c.root, holder = run.Allocate(8);
      Populate(run);
      for (int i = 0; i < 8; ++i) run.machine.device_memory[holder + i] = root >> 8 * i;
      std::set<Report> want;
      if (c.want != Verdict::kFine) want.insert({2, c.want, 1});
      EXPECT_EQ(run.Launch({root, 0, holder, static_cast<uint64_t>(c.address - c.root)}), want);
      EXPECT_EQ(run.machine.device_memory.contains(kBase + c.address), !IsCertainError(c.want));
    }
  }
}

TEST(Verdict, AnOldCopyOfTheTableAccusesNobody) {
  CheckedRun run(StoreAtOffset(true));
  const uint64_t holder = run.Allocate(8), buffer = run.Allocate(64);
  BoundsTable copy;
  copy.Insert({.begin = buffer,
               .end = buffer + 64,
               .region_begin = buffer,
               .region_end = buffer + 64,
               .freed_at = 2});
  run.runtime->table_copy = reinterpret_cast<uint64_t>(copy.data());
  for (int i = 0; i < 8; ++i) run.machine.device_memory[holder + i] = buffer >> 8 * i;
  EXPECT_THAT(run.Launch({0, 0, holder, 0}), IsEmpty());
}

TEST(Verdict, AHalfWrittenTableAccusesNobody) {
  CheckedRun run(StoreAtOffset(false));
  const uint64_t buffer = run.Allocate(64);
  ++reinterpret_cast<TableHeader*>(run.table.data())->version;
  EXPECT_THAT(run.Launch({buffer, 0, 0, 64}), ElementsAre(Report{2, Verdict::kUnknownMemory, 1}));
}

TEST(Verdict, AReplayIsJudgedAtItsOwnSequence) {
  CheckedRun run(StoreAtOffset(false));
  const uint64_t buffer = run.Allocate(64);
  NodeState node = {.stale = 1, .sequence = kAfter + 1, .tag = 9};
  run.node = &node;
  EXPECT_THAT(run.Launch({buffer, 0, 0, 0}), IsEmpty());
  run.table.MarkFreed(Layer::kAllocations, buffer - (1 << 30), kAfter);
  EXPECT_THAT(run.Launch({buffer, 0, 0, 0}), ElementsAre(Report{2, Verdict::kUseAfterFree, 1}));
  EXPECT_EQ(run.mailbox->records[0].tag, 9);
}

TEST(Verdict, ADistanceBetweenBuffersLeadsToTheOther) {
  for (const char* step :
       {"add.s64 %d2, %d0, %d1;",
        "setp.ne.u64 %p0, %n, 0; selp.b64 %d3, %d1, 0, %p0; add.s64 %d2, %d0, %d3;"}) {
    CheckedRun run(KernelWith(absl::StrCat("cvta.to.global.u64 %d0, %a; sub.s64 %d1, %b, %a;", step,
                                           "st.global.u32 [%d2], 1;")));
    EXPECT_THAT(run.Launch({run.Allocate(4), run.Allocate(4), 0, 1}), IsEmpty()) << step;
  }
}

TEST(Verdict, AClampedDistanceIsALengthInOneBuffer) {
  for (const char* clamp :
       {"min.u64 %d3, %d1, %n;", "setp.lt.u64 %p0, %d1, %n; selp.b64 %d3, %d1, %n, %p0;"}) {
    CheckedRun run(
        KernelWith(absl::StrCat("cvta.to.global.u64 %d0, %a; sub.s64 %d1, %b, %a;", clamp,
                                "add.s64 %d2, %d0, %d3;", "st.global.u32 [%d2], 1;")));
    EXPECT_THAT(run.Launch({run.Allocate(4), run.Allocate(4), 0, ~uint64_t{0}}),
                ElementsAre(::testing::Field(&Report::verdict, Verdict::kEdgeOfOtherAllocation)))
        << clamp;
  }
}

TEST(Verdict, ADistanceBetweenSharedArraysLeadsToTheOther) {
  for (const char* step :
       {"mad.lo.s32 %r4, %r3, %r2, %r0;", "mad.lo.s32 %r4, %r2, %r3, %r0;",
        "setp.ne.u32 %p0, %r3, 0; selp.b32 %r5, %r2, 0, %p0; add.s32 %r4, %r0, %r5;"}) {
    CheckedRun run(
        KernelWith(absl::StrCat("mov.u32 %r0, first; mov.u32 %r1, second; sub.s32 %r2, %r1, %r0;",
                                "cvt.u32.u64 %r3, %n;", step, "st.shared.u32 [%r4], 1;"),
                   ".shared .align 4 .b8 first[16]; .shared .align 4 .b8 second[16];"));
    EXPECT_THAT(run.Launch({0, 0, 0, 1}), IsEmpty()) << step;
  }
}

TEST(Verdict, TheWordAroundAByteMayStartBeforeItsArray) {
  CheckedRun run(KernelWith(R"(cvt.u32.u64 %r0, %n; mov.u32 %r1, second; add.s32 %r2, %r1, %r0;
      and.b32 %r3, %r2, -4; atom.shared.cas.b32 %r4, [%r3], 0, 1;)",
                            ".shared .align 1 .b8 first[3]; .shared .align 1 .b8 second[3];"));
  EXPECT_THAT(run.Launch({0, 0, 0, 0}), IsEmpty());
  EXPECT_THAT(run.Launch({0, 0, 0, 5}), ElementsAre(Report{2, Verdict::kSharedOutOfBounds, 1}));
}

TEST(Verdict, TheWordAroundAByteMayStartBeforeAVariableGivenByPointer) {
  for (const char* root : {"mov.u64 %d0, %a;", "ld.global.u64 %d0, [%c];"}) {
    for (const uint64_t start : {1, 2, 3}) {
      for (const int64_t index : {0, 1, 7, 12, -4}) {
        SCOPED_TRACE(absl::StrCat(root, " at ", start, ", byte ", index));
        CheckedRun run(KernelWith(absl::StrCat(
            root,
            "add.s64 %d1, %d0, %n; and.b64 %d2, %d1, -4; atom.global.cas.b32 %r0, [%d2], 0, 1;")));
        const uint64_t begin = kBase + start, holder = run.Allocate(8);
        run.Add({.begin = begin, .end = begin + 8, .region_begin = begin, .region_end = begin + 8});
        for (int i = 0; i < 8; ++i) run.machine.device_memory[holder + i] = begin >> 8 * i;
        EXPECT_EQ(run.Launch({begin, 0, holder, static_cast<uint64_t>(index)}).empty(),
                  index >= 0 && index < 8);
      }
    }
  }
}

TEST(Verdict, TheCompilersWiderAccessesAreLegal) {
  CheckedRun run(
      KernelWith(R"(add.s64 %d0, %a, 12; and.b64 %d1, %d0, -4; atom.global.cas.b32 %r0, [%d1], 0, 1;
      .pragma "used_bytes_mask 0xfff"; ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%a];
      ld.global.v4.u32 {%r1, %r2, %r3, %r4}, [%a];)"));
  EXPECT_THAT(run.Launch({run.Allocate(13), 0, 0, 0}),
              ElementsAre(Report{3, Verdict::kOutOfBounds, 1}));
}

TEST(Verdict, AnIndexThatWrapsInsideALoopIsSeen) {
  // The index is 0 in the first and last rounds, and INT32_MIN between them.
  CheckedRun run(KernelWith(R"(mov.u32 %r0, 0; mov.u32 %r1, 0;
      again: mul.wide.s32 %d0, %r1, 4; add.s64 %d1, %a, %d0; st.global.u32 [%d1], 1;
      add.s32 %r1, %r1, 0x80000000; add.s32 %r0, %r0, 1; setp.lt.s32 %p0, %r0, 3; @%p0 bra again;)"));
  EXPECT_THAT(run.Launch({run.Allocate(4), 0, 0, 0}),
              ElementsAre(Report{2, Verdict::kOutOfBounds, 1}));
}

TEST(Verdict, APointerKeptFromAnEarlierRoundIsJudgedByItsOwnValue) {
  // %d2 is %d1 + 4 of the first round, not of the last.
  const std::string ptx = KernelWith(R"(mov.u32 %r0, 0;
      again: mul.wide.u32 %d0, %r0, 4; add.s64 %d1, %a, %d0;
      setp.ne.u32 %p0, %r0, 0; @%p0 bra next; add.s64 %d2, %d1, 4;
      next: add.s32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 4; @%p1 bra again;
      ld.global.u32 %r1, [%d1]; st.global.u32 [%d2], %r1;)");
  CheckedRun run(ptx);
  EXPECT_THAT(run.Launch({run.Allocate(16)}), IsEmpty());
}

TEST(Verdict, AMaskedCopyIsJudgedOnlyIfItReads) {
  for (const char* size : {"selp.b32 %r1, 16, 0, %p0;", "selp.b32 %r1, 0, 16, %p1;",
                           "selp.b32 %r2, 1, 0, %p0; shl.b32 %r1, %r2, 4;"}) {
    const std::string ptx = KernelWith(
        absl::StrCat("setp.ne.u64 %p0, %n, 0; not.pred %p1, %p0; mov.u32 %r0, tile;", size,
                     "add.s64 %d0, %a, %b; add.s64 %d1, %a, %c;\n"
                     "cp.async.cg.shared.global [%r0], [%d0], 16, %r1;\n"
                     "cp.async.cg.shared.global [%r0+16], [%d1], 16, %r1;"),
        ".shared .align 16 .b8 tile[32];");
    const struct {
      uint64_t first, second, reads;
      std::set<Report> want;
    } kCases[] = {{0, 48, 1, {}},
                  {64, 1000, 0, {}},
                  {64, 48, 1, {{2, Verdict::kOutOfBounds, 1}}},
                  {0, 64, 1, {{3, Verdict::kOutOfBounds, 1}}},
                  {8, 48, 1, {{2, Verdict::kMisaligned, 1}}},
                  {0, 20, 1, {{3, Verdict::kMisaligned, 1}}}};
    for (const auto& c : kCases) {
      SCOPED_TRACE(absl::StrCat(size, " at ", c.first, " and ", c.second));
      CheckedRun run(ptx);
      EXPECT_EQ(run.Launch({run.Allocate(79), c.first, c.second, c.reads}), c.want);
      EXPECT_EQ(run.machine.slow_path_calls > 0, !c.want.empty());
    }
  }
}

TEST(Verdict, EachLocalArrayHasItsOwnBounds) {
  CheckedRun run(KernelWith(R"(.local .align 4 .b8 __local_depot0[32]; mov.u64 %d0, __local_depot0;
      add.u64 %d1, %d0, 0; add.u64 %d2, %d0, 16; add.s64 %d3, %d1, %n; st.local.u32 [%d3], 1;
      sub.s64 %d4, %d2, %n; st.local.u32 [%d4+28], 1;)"));
  EXPECT_THAT(run.Launch({0, 0, 0, 16}), ElementsAre(Report{2, Verdict::kLocalOutOfBounds, 1}));
}

TEST(Verdict, DynamicSharedMemoryEndsWhereTheLaunchSays) {
  CheckedRun run(
      KernelWith("mov.u32 %r0, rest; st.shared.u32 [%r0+60], 1;\nst.shared.u32 [rest+64], 1;",
                 ".extern .shared .align 4 .b8 rest[];"));
  run.machine.dynamic_shared_bytes = 66;
  EXPECT_THAT(run.Launch({}), ElementsAre(Report{2, Verdict::kSharedOutOfBounds, 1}));
}

TEST(Verdict, ADebugBuildsWrapperGetsItsCallersLineAndBounds) {
  const std::string wrappers = R"(.shared .align 4 .b8 first[16]; .shared .align 4 .b8 second[16];
      .func (.param .b32 old) __inner(.param .b64 where, .param .b32 by) { .reg .b64 %x; .reg .b32 %y<2>;
      .loc 1 99 0
      ld.param.u64 %x, [where]; ld.param.u32 %y0, [by]; atom.add.u32 %y1, [%x], %y0;
      st.param.b32 [old], %y1; ret; }
      .func (.param .b32 old) outer(.param .b64 where) { .reg .b64 %x; .reg .b32 %y<2>;
      ld.param.u64 %x, [where];
      { .param .b64 p; st.param.b64 [p], %x; .param .b32 q; st.param.b32 [q], 1; .param .b32 r;
      call (r), __inner, (p, q); ld.param.b32 %y1, [r]; } st.param.b32 [old], %y1; ret; })";
  std::string ptx =
      KernelWith(R"(cvta.shared.u64 %d0, second; add.s64 %d1, %d0, %n; st.shared.u32 [second], 41;
      { .param .b64 p; st.param.b64 [p], %d1; .param .b32 r; call (r), outer, (p); ld.param.b32 %r0, [r]; }
      st.global.u32 [%a], %r0;)",
                 wrappers);
  ptx.insert(ptx.find("\n.address_size"), ", debug");
  CheckedRun run(ptx);
  const uint64_t out = run.Allocate(4);
  EXPECT_THAT(run.Launch({out, 0, 0, 0}), IsEmpty());
  EXPECT_EQ(run.machine.device_memory[out], 41);
  EXPECT_THAT(run.Launch({out, 0, 0, static_cast<uint64_t>(-4)}),
              ElementsAre(Report{2, Verdict::kSharedOutOfBounds, 1}));
}

TEST(Verdict, ADeviceFunctionIsCheckedInEverySpace) {
  const std::string callee = R"(.shared .align 4 .b8 tile[16];
      .func poke(.param .b64 where) { .reg .b64 %x; ld.param.u64 %x, [where];
      .loc 1 77 0
      st.u32 [%x+16], 1; ret; })";
  CheckedRun run(KernelWith(R"({ .param .b64 p; st.param.b64 [p], %a; call poke, (p); }
      { .param .b64 p; st.param.b64 [p], %b; call poke, (p); }
      cvta.shared.u64 %d0, tile; { .param .b64 p; st.param.b64 [p], %d0; call poke, (p); })",
                            callee));
  EXPECT_THAT(run.Launch({run.Allocate(20), run.Allocate(19), 0, 0}),
              ElementsAre(Report{77, Verdict::kOutOfBounds, 1},
                          Report{77, Verdict::kSharedOutOfBounds, 1}));
}

}  // namespace
}  // namespace cudaguard::instrument
