// Which bad accesses are carried out, and what the mailbox keeps of them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "absl/strings/str_cat.h"
#include "tests/instrument/checked_run.h"

namespace cudaguard::instrument {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using Report = CheckedRun::Report;

constexpr uint64_t kBuffer = Interpreter::kDeviceBase + (uint64_t{1} << 44), kSize = 1002;
constexpr uint64_t kMargin = 0x1000, kMapped = 254;

// The first bytes of each margin are mapped, and the rest is a guard.
void AddBuffer(CheckedRun& run, uint64_t freed_at = 0, bool mapped_when_freed = false) {
  run.Add({.begin = kBuffer,
           .end = kBuffer + kSize,
           .region_begin = kBuffer - kMargin,
           .region_end = kBuffer + kSize + kMargin,
           .freed_at = freed_at,
           .mapped_before = kMapped,
           .mapped_after = kMapped,
           .mapped_when_freed = mapped_when_freed});
}

std::string AtOffset(absl::string_view access) {
  return KernelWith(absl::StrCat("add.s64 %d0, %a, %n;", access));
}

constexpr const char* kOneStore = "st.global.u32 [%d0], 7;";

TEST(Denial, SparesLiveDataAwaitedAndAcceptableAccessesUnlessTheyWouldFault) {
  const char* const atomic = "atom.global.cas.b32 %r0, [%d0], 0, 1;";
  const struct {
    const char *why, *access;
    int64_t offset;
    bool acceptable, carried_out;
  } kCases[] = {
      {"in the redzone", kOneStore, 1004, false, false},
      {"half in live data", kOneStore, 1000, false, true},
      {"acceptable", kOneStore, 1004, true, true},
      {"acceptable, before the start", kOneStore, -4, true, true},
      {"acceptable, last mapped word", kOneStore, 1252, true, true},
      {"acceptable, on the guard", kOneStore, 1256, true, false},
      {"acceptable, askew", kOneStore, 1006, true, false},
      {"a lock", atomic, 1004, false, true},
      {"a lock on the guard", atomic, 1256, false, false},
      {"a polled flag", "ld.volatile.global.u32 %r0, [%d0];", 1004, false, true},
      {"a store that a poll may wait for",
       "st.global.u32 [%d0], 7; ld.volatile.global.u32 %r0, [%a];", 1004, false, true},
  };
  for (const auto& c : kCases) {
    SCOPED_TRACE(c.why);
    CheckedRun run(AtOffset(c.access));
    AddBuffer(run);
    if (c.acceptable) run.tag |= kAcceptableTag;
    EXPECT_THAT(run.Launch({kBuffer, 0, 0, static_cast<uint64_t>(c.offset)}),
                ElementsAre(Report{1, Verdict::kOutOfBounds, 1}));
    EXPECT_EQ(run.machine.device_memory.contains(kBuffer + c.offset), c.carried_out);
    EXPECT_EQ(run.mailbox->records[0].denied, !c.carried_out);
    EXPECT_EQ(run.table.WasWrittenOutside(kBuffer - kMargin), c.carried_out && c.access[0] != 'l');
  }
}

TEST(Denial, AnAcceptableUseAfterFreeNeedsMemoryThatStaysMapped) {
  for (const bool mapped : {false, true}) {
    CheckedRun run(AtOffset(kOneStore));
    AddBuffer(run, CheckedRun::kLaunch - 1, mapped);
    run.tag |= kAcceptableTag;
    EXPECT_THAT(run.Launch({kBuffer}), ElementsAre(Report{1, Verdict::kUseAfterFree, 1}));
    EXPECT_EQ(run.machine.device_memory.contains(kBuffer), mapped);
  }
}

TEST(Denial, ARepeatedAcceptableOverrunSkipsTheTableUntilItGrows) {
  CheckedRun run(AtOffset(kOneStore));
  AddBuffer(run);
  run.tag |= kAcceptableTag;
  const auto steps_at = [&](uint64_t offset) {
    run.machine.steps = 0;
    run.machine.device_memory.clear();
    run.Launch({kBuffer, 0, 0, offset});
    return run.machine.steps;
  };
  const int first = steps_at(1012);
  EXPECT_EQ(run.mailbox->records[0].reach_bits, 4);
  EXPECT_LT(steps_at(1008) * 4, first);
  EXPECT_TRUE(run.machine.device_memory.contains(kBuffer + 1008));
  steps_at(1252);
  EXPECT_EQ(run.mailbox->records[0].reach_bits, 8);
  steps_at(1256);
  EXPECT_FALSE(run.machine.device_memory.contains(kBuffer + 1256));
}

TEST(Mailbox, HarmlessRecordsLeaveRoomForErrors) {
  CheckedRun run(KernelWith(absl::StrCat("shl.b64 %d1, %n, 2; add.s64 %d0, %a, %d1;", kOneStore)));
  AddBuffer(run);
  const uint64_t other = run.Allocate(4), unknown = kBuffer + 0x100000;
  run.Launch({unknown});
  EXPECT_EQ(run.runtime->records_used, 0);
  EXPECT_EQ(run.mailbox->unknown_accesses, 1);

  constexpr uint32_t kShare = kMaxRecords / 4 * 3;
  run.runtime->records_used = kShare;
  run.Launch({kBuffer, 0, 0, (other - kBuffer) / 4});
  EXPECT_EQ(run.mailbox->overflowed, 1);
  run.Launch({kBuffer, 0, 0, 1004 / 4});
  EXPECT_EQ(run.mailbox->records[kShare].verdict, Verdict::kOutOfBounds);
}

TEST(Mailbox, KeepsTheLatestAccessToUnknownMemory) {
  CheckedRun run(AtOffset(kOneStore));
  for (run.tag = 1; run.tag <= 2 * kUnknownSlots; ++run.tag) run.Launch({kBuffer + 4 * run.tag});
  EXPECT_THAT(run.mailbox->unknown,
              Contains(::testing::Field(&Record::address, kBuffer + 8 * kUnknownSlots)));
}

}  // namespace
}  // namespace cudaguard::instrument
