#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "absl/strings/str_cat.h"
#include "instrument/ptx/lexer.h"
#include "instrument/ptx/parser.h"
#include "instrument/ptx/separable.h"

namespace cudaguard::instrument {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Lexer, EvaluatesConstantsAsCDoes) {
  std::mt19937 random(4);
  for (int round = 0; round < 500; ++round) {
    const int64_t a = random() % 9, b = 1 + random() % 9, c = random() % 9;
    const std::pair<std::string, int64_t> cases[] = {
        {absl::StrCat(a, " + ", c, " % ", b, " * WARP_SZ"), a + c % b * 32},
        {absl::StrCat(a, " < ", b, " == ", b, " >= ", c), (a < b) == (b >= c) ? 1 : 0},
        {absl::StrCat(a, " && !", c, " || ", a, " != ", b), (a != 0 && c == 0) || a != b ? 1 : 0},
        {absl::StrCat(a, " > ", c, " ? ", b, " << 2 : (.s64) -", c, " | 1"),
         a > c ? b << 2 : -c | 1},
        {absl::StrCat(a, " <= ", c, " ? 1 : ", c, " ? 2 : 3"), a <= c   ? 1
                                                               : c != 0 ? 2
                                                                        : 3}};
    for (const auto& [text, value] : cases)
      ASSERT_EQ(Lexer(text + ";").NextInteger(), value) << text;
  }
}

constexpr char kHeader[] = ".version 8.0\n.target sm_90\n.address_size 64\n";

TEST(Parse, SplitsADeclarationOfSeveralVariables) {
  const std::string text = absl::StrCat(kHeader, ".visible .global .u32 x[2] = {1, 2}, y;");
  const Module module = Parse(text);
  ASSERT_EQ(module.items.size(), 2);
  EXPECT_EQ(std::get<Variable>(module.items[0]).size, 8);
  EXPECT_EQ(std::get<Variable>(module.items[1]).text, ".visible .global .u32 y");
}

std::optional<SeparablePtx> TwoKernels(const std::string& body) {
  return SeparablePtx::From(absl::StrCat(
      kHeader, ".global .u32 counter;\n.func helper() { ret; }\n",
      ".visible .entry first() { .reg .b64 %d; ", body, " ret; }\n.entry second() { { ret; } }\n"));
}

TEST(SeparablePtx, LeavesOutTheOtherKernels) {
  const SeparablePtx ptx = TwoKernels("call helper;").value();
  EXPECT_THAT(ptx.Only("first"), AllOf(HasSubstr("helper()"), Not(HasSubstr("second"))));
  EXPECT_EQ(std::get<Function>(Parse(ptx.Only("second")).items.back()).is_kernel, true);
  EXPECT_THAT(ptx.Only("second"), Not(HasSubstr(".visible")));
  EXPECT_TRUE(ptx.CanSeparate("first"));
  EXPECT_FALSE(ptx.CanSeparate("third"));
}

TEST(SeparablePtx, KeepsTogetherWhatMayShareState) {
  EXPECT_FALSE(TwoKernels("st.global.u32 [counter], 1;"));
  EXPECT_FALSE(TwoKernels("mov.u64 %d, helper;"));
}

}  // namespace
}  // namespace cudaguard::instrument
