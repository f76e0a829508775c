#include "instrument/rewriter.h"

#include <gmock/gmock.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "instrument/ptx/lexer.h"
#include "instrument/ptx/parser.h"
#include "instrument/ptx/printer.h"
#include "tests/instrument/checked_run.h"

namespace cudaguard::instrument {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr absl::string_view kSample = R"(// A comment with a } in it.
.version 6.4
.target sm_70, debug
.address_size 64
.extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 a);
.global .align 4 .u32 table[2][3] = {{1, 2, 3}, {4, 5, 6}};
.visible .entry k(.param .u8 flag, .param .align 8 .b8 pair[16], .param .u64 .ptr.global .align 16 out)
.maxntid 64, 1, 1
{
  .reg .b64 %rd<9>; .reg .b32 %r<9>, x; .reg .f32 %f<3>; .reg .pred %p<3>;
  .shared .align 4 .b8 tile[256];
  ld.param.v2.u64 {%rd1, %rd2}, [pair]; ld.param.u64 %rd3, [out];
  .loc 1 5 1
  .loc 2 9 3, function_name $L__name, inlined_at 1 5 1
  ld.global.L1::evict_last.f32 %f1, [%rd2+-4];
  .loc 1 6 1
  { .reg .b32 x; .reg .pred p; top: mov.u32 x, (1 << 4) + 0b11; setp.eq.s32 p|%p1, x, 010; @!p bra top; }
  { top: /* another one */ mov.u32 x, %tid.x; }
  shl.b32 %r1, x, 2; mov.u32 %r2, tile; add.s32 %r3, %r2, %r1; st.shared.f32 [%r3], 0f3F800000;
  from.the.future.b32 [%rd3], %r1;
  st.global.f32 [%rd3], %f1;
  ret;
}
.file 1 "a \"b\".cu", 0, 0
.file 2 "lib.h"
.section .debug_str { $L__name: .b8 102,110,0 }
.section .debug_info { .b32 .debug_abbrev }
)";

std::string Reprint(absl::string_view text) { return Print(Parse(text)); }

TEST(Parser, PrintsWhatItReadsBack) {
  const std::string printed = Reprint(kSample);
  EXPECT_EQ(Reprint(printed), printed);
  EXPECT_THAT(printed,
              HasSubstr("top$1:\nmov.u32 %b32_0, 19;\nsetp.eq.s32 %pred_0|%pred_1, %b32_0, 8;\n"
                        "@!%pred_0 bra top$1;\ntop$2:\nmov.u32 %b32_1, %tid.x;"));
  EXPECT_EQ(Reprint(absl::StrReplaceAll(kSample, {{"\n", "\r\n\r\n"}, {"; ", "\t;"}})), printed);
}

TEST(Parser, EvaluatesConstantExpressions) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const int64_t a = random() % 1000, b = random() % 1000, c = 1 + random() % 20;
    const std::string text =
        absl::StrCat(a, "+0x", absl::Hex(b), "U*-", c, " - (", a, "<<", c, "|", b, "/", c, ")");
    ASSERT_EQ(Lexer(text).NextInteger(), a + b * -c - (a << c | b / c)) << text;
  }
}

TEST(Rewriter, DescribesKernelsAndSites) {
  const RewrittenModule module = Rewrite(kSample, {});
  ASSERT_EQ(module.error, "");
  const KernelLayout& kernel = module.kernels.at(0);
  EXPECT_EQ(kernel.header_offset, 32);
  EXPECT_THAT(kernel.root_offsets, ElementsAre(16, 24));
  EXPECT_EQ(kernel.unchecked_instructions, 1);
  EXPECT_FALSE(kernel.uses_table);
  EXPECT_EQ(module.globals.at(0).size, 24);
  EXPECT_EQ(kernel.root_traits.size(), 2);
  ASSERT_EQ(module.sites.size(), 3);
  const std::vector<SourceLocation>& stack = module.sites[0].locations;
  ASSERT_EQ(stack.size(), 2);
  EXPECT_EQ(absl::StrCat(stack[0].function, stack[0].file, stack[0].line), "fnlib.h9");
  EXPECT_EQ(absl::StrCat(stack[1].function, stack[1].file, stack[1].line), "ka \"b\".cu5");
  EXPECT_TRUE(module.sites[1].writes);
  EXPECT_THAT(module.ptx, HasSubstr("from.the.future.b32"));
}

TEST(Rewriter, AlignsParametersFromTheStartOfTheirBank) {
  const std::string ptx = R"(.version 8.0 .target sm_75 .address_size 64
      .entry k(.param .u64 first, .param .align 64 .b8 map[128], .param .u64 last) { .reg .b64 %d;
      ld.param.u64 %d, [last]; st.global.u32 [%d], 1; ret; })";
  // What ptxas makes of it for sm_80, sm_90 and sm_100.
  for (const auto& [base, map] : {std::pair(0x160u, 32u), {0x210u, 48u}, {0x380u, 64u}}) {
    const auto parameter_base = [base = base](const std::string&) { return base; };
    const KernelLayout kernel = Rewrite(ptx, {.parameter_base = parameter_base}).kernels.at(0);
    EXPECT_EQ(kernel.parameters.at(1).offset, map);
    EXPECT_THAT(kernel.root_offsets, ElementsAre(map + 128));
    EXPECT_EQ(kernel.header_offset, map + 136);
  }
}

TEST(Rewriter, KeepsAListWithAnOverAlignedParameterWhereItIs) {
  const auto rewrite = [](int alignment, int bytes) {
    return Rewrite(absl::StrCat(".version 8.3 .target sm_80 .address_size 64 .entry k(",
                                ".param .align ", alignment, " .b8 map[", bytes,
                                "], .param .u64 last) { .reg .b64 %d; ld.param.u64 %d, [last];",
                                "st.global.u32 [%d], 1; ret; }"),
                   {})
        .kernels.at(0);
  };
  EXPECT_THAT(rewrite(64, 4336).skipped_because, HasSubstr("no room"));
  EXPECT_EQ(rewrite(64, 4096).skipped_because, "");
  EXPECT_EQ(rewrite(64, 4352).skipped_because, "");
  EXPECT_EQ(rewrite(16, 4336).skipped_because, "");
}

TEST(Rewriter, SurvivesDamagedText) {
  std::mt19937 random(2);
  int accepted = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string text(kSample);
    const size_t at = random() % text.size(), from = random() % text.size();
    if (round % 4 == 0) text.resize(at);
    if (round % 4 == 1) text.erase(at, 1 + random() % 30);
    if (round % 4 == 2) text.insert(at, text.substr(from, 1 + random() % 30));
    if (round % 4 == 3) text[at] = text[from];
    const RewrittenModule module = Rewrite(text, {});
    ASSERT_NE(module.error.empty(), module.ptx.empty()) << text;
    accepted += module.error.empty();
  }
  EXPECT_GT(accepted, 100);
}

TEST(Rewriter, CountsAParameterThatIsIndexedAtRunTime) {
  const auto unchecked = [](const std::string& step) {
    const std::string ptx = KernelWith("mov.b64 %d0, n;" + step + "ld.param.u32 %r0, [%d1];");
    return Rewrite(ptx, {}).kernels.at(0).unchecked_instructions;
  };
  EXPECT_EQ(unchecked("add.s64 %d1, %d0, 4;"), 0);
  EXPECT_EQ(unchecked("add.s64 %d1, %d0, %a;"), 1);
}

TEST(Rewriter, GathersTheWarpAroundABarrierThatItsLanesMayReachApart) {
  EXPECT_THAT(Rewrite(KernelWith("barrier.sync 0;"), {}).ptx,
              HasSubstr("bar.warp.sync -1;\nbarrier.sync 0;\nbar.warp.sync -1;"));
  EXPECT_THAT(Rewrite(KernelWith("bar.sync 0;"), {}).ptx, Not(HasSubstr("-1;\nbar.sync 0;")));
}

TEST(Rewriter, FollowsLanesThatSynchroniseWithALiteralFullMask) {
  const auto defeated = [](const std::string& mask) {
    const std::string ptx = KernelWith("st.shared.u32 [%t], %t; bar.warp.sync " + mask + ";");
    return Rewrite(ptx, {}).kernels.at(0).defeated_checks;
  };
  EXPECT_EQ(defeated("0xffffffff"), 0);
  EXPECT_EQ(defeated("0xffff"), Sample::kRacesInWarps);
}

TEST(Rewriter, LeavesAloneWhatItCouldBreak) {
  const auto skipped = [](const std::string& ptx) {
    return Rewrite(ptx, {}).kernels.at(0).skipped_because;
  };
  EXPECT_THAT(skipped(KernelWith("setmaxnreg.inc.sync.aligned.u32 232;")), HasSubstr("setmaxnreg"));
  EXPECT_THAT(
      skipped(".version 5.0 .target sm_60 .address_size 64 .entry k(.param .b8 p[4090]) { ret; }"),
      HasSubstr("no room"));
  EXPECT_THAT(
      Rewrite(KernelWith("call cudaLaunchDeviceV2;", ".extern .func cudaLaunchDeviceV2();"), {})
          .error,
      HasSubstr("launches kernels"));
  EXPECT_THAT(Rewrite(".version 5.0 .target sm_60 .address_size 32", {}).error,
              HasSubstr("32-bit"));
  const RewrittenModule unwanted =
      Rewrite(kSample, {.wants_kernel = [](const std::string&) { return false; }});
  EXPECT_THAT(unwanted.sites, IsEmpty());
  EXPECT_THAT(unwanted.ptx, Not(HasSubstr("cudaguard")));
}

TEST(Rewriter, LeavesAloneWhatNewerPtxCannotSay) {
  const auto error = [](absl::string_view header, const std::string& body) {
    return Rewrite(absl::StrReplaceAll(KernelWith(body), {{"8.0\n.target sm_80", header}}), {})
        .error;
  };
  for (const char* body : {"shfl.idx.b32 %r0, %t, 0, 31;", "vote.ballot.b32 %r0, %p0;"}) {
    EXPECT_THAT(error("6.3 .target sm_70", body), HasSubstr("no longer"));
    EXPECT_EQ(error("6.3 .target sm_60", body), "");
  }
  EXPECT_THAT(error("6.3 .target sm_70", "wmma.mma.sync.row.col.m16n16k16.f32.f32.satfinite;"),
              HasSubstr("no longer"));
  EXPECT_EQ(error("6.3 .target sm_72", "wmma.mma.sync.row.col.m16n16k16.s32.s8.s8.s32.satfinite;"),
            "");
}

TEST(Rewriter, TestsALoopOnceBeforeItStarts) {
  const std::string ptx = KernelWith(R"(cvt.u32.u64 %r9, %n; mov.u32 %r0, 0;
      again: mul.wide.s32 %d0, %r0, 4; add.s64 %d1, %a, %d0; add.s64 %d2, %b, %d0;
      ld.global.u32 %r1, [%d1]; st.global.u32 [%d2], %r1;
      add.s32 %r0, %r0, 1; setp.lt.s32 %p0, %r0, %r9; @%p0 bra again;)");
  CheckedRun checked(ptx);
  Interpreter plain(ptx);
  const Words words = {checked.Allocate(4000), checked.Allocate(4000), 0, 1000};
  plain.Run(Pack(words));
  EXPECT_THAT(checked.Launch(words), IsEmpty());
  EXPECT_LT(checked.machine.steps, plain.steps + 1500);
}

TEST(Rewriter, KeepsAProductWithTheSumThatItWouldFuseInto) {
  const auto rewritten = [](absl::string_view between) {
    return Rewrite(
               KernelWith(absl::StrCat("ld.global.v2.f32 {%r0, %r1}, [%a]; mul.f32 %r2, %r0, %r1;",
                                       between, "add.f32 %r4, %r2, %r3; st.global.f32 [%a], %r4;")),
               {})
        .ptx;
  };
  EXPECT_THAT(rewritten("ld.global.f32 %r3, [%b];"),
              testing::ContainsRegex("mul.f32[^\n]*\nadd.f32"));
  EXPECT_THAT(rewritten("@%p0 ld.global.f32 %r3, [%b];"), HasSubstr("mul.rn.f32"));
}

TEST(Rewriter, KeepsAProductFromASumThatOnlyPredicationBringsNear) {
  const std::string ptx = KernelWith(R"(ld.global.v2.f32 {%r0, %r1}, [%a]; mul.f32 %r2, %r0, %r1;
      sub.f32 %r3, %r2, %r0; @%p0 bra done; sub.f32 %r3, %r1, %r2; st.global.f32 [%b], %r0;
      done: st.global.f32 [%c], %r3;)");
  EXPECT_THAT(Rewrite(ptx, {}).ptx, HasSubstr("mul.rn.f32"));
}

TEST(Rewriter, DoesNotRepeatAProductOfTheRoundBefore) {
  // As nvcc compiles `now = 2.5f * a[i]; if (i > 0) b[i] = now - before; before = now;`.
  const std::string ptx = KernelWith(R"(mov.u32 %r0, 0;
      again: ld.global.f32 %r1, [%a]; mul.f32 %r2, %r1, 0f40200000;
      setp.eq.u32 %p0, %r0, 0; @%p0 bra next; sub.f32 %r3, %r2, %r4; st.global.f32 [%b], %r3;
      next: mov.f32 %r4, %r2; add.s64 %a, %a, 4; add.s64 %b, %b, 4;
      add.s32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 4; @%p1 bra again;)");
  CheckedRun checked(ptx);
  Interpreter plain(ptx);
  const Words words = {checked.Allocate(16), checked.Allocate(16)};
  plain.Run(Pack(words));
  EXPECT_THAT(checked.Launch(words), IsEmpty());
  EXPECT_EQ(checked.machine.device_memory, plain.device_memory);
}

TEST(Limit, PassesExactlyTheIndicesInBounds) {
  std::mt19937_64 random(3);
  for (int round = 0; round < 20000; ++round) {
    const uint64_t begin = uint64_t{1} << 46, size = 1 + (random() >> (26 + random() % 38));
    const uint64_t root = begin + random() % (size + 32) - 16;
    Limit limit = {.low = static_cast<int64_t>(random() % 64) - 32,
                   .scale = static_cast<uint32_t>(1 + random() % 24),
                   .index_is_signed = round % 2 == 0};
    limit.high = limit.low + 1 + static_cast<int64_t>(random() % 16);
    const auto [first, count] = Resolve(limit, root, {begin, begin + size}).index;
    for (const uint32_t index :
         {first - 1, first, first + count - 1, first + count, static_cast<uint32_t>(random())}) {
      const int64_t wide =
          limit.index_is_signed ? int64_t{static_cast<int32_t>(index)} : int64_t{index};
      const uint64_t address = root + wide * limit.scale;
      const bool inside = address + limit.low >= begin && address + limit.high <= begin + size;
      // The very last index is left to the slow path, so that the count fits.
      const bool is_last = wide == (limit.index_is_signed ? INT32_MAX : int64_t{UINT32_MAX});
      ASSERT_EQ(index - first < count, inside && !is_last) << round;
    }
  }
}

}  // namespace
}  // namespace cudaguard::instrument
