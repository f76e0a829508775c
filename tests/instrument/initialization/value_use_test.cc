#include "instrument/initialization/value_use.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "instrument/ptx/parser.h"

namespace cudaguard::instrument {
namespace {

// Whether the program computes with what it loads into %r0.
bool IsUsed(const std::string& rest) {
  const std::string text =
      ".version 8.0\n.target sm_90\n.entry k() { .reg .b32 %r<4>; .reg .b64 %d; .reg .pred %p;"
      "ld.global.u32 %r0, [%d];" +
      rest + "st.global.u32 [%d], %r1; ret; }";
  return FindUsedResults(std::get<Function>(Parse(text).items[0]))[0] != 0;
}

TEST(FindUsedResults, TellsComputingFromCopyingAndDropping) {
  EXPECT_TRUE(IsUsed("add.s32 %r1, %r0, 1;"));
  EXPECT_TRUE(IsUsed("shl.b32 %r1, %r0, 1;"));
  EXPECT_FALSE(IsUsed("shl.b32 %r1, %r0, 16;"));
  EXPECT_FALSE(IsUsed("mov.b32 %r1, %r0;"));
  EXPECT_FALSE(IsUsed("add.s32 %r2, %r0, 1; selp.b32 %r1, %r2, 0, %p;"));
}

}  // namespace
}  // namespace cudaguard::instrument
