#include "instrument/binary/cubin_ptx.h"

#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "tests/instrument/binary/images.h"

namespace cudaguard::instrument {
namespace {

// The lines of kernels.cu with these marks.
constexpr int kLoad = 6, kCall = 11, kStore = 13, kClear = 17;

// The .loc in force at the first line after `start` that holds `instruction`.
std::string LocationOf(absl::string_view ptx, absl::string_view start,
                       absl::string_view instruction) {
  ptx = ptx.substr(0, ptx.find(instruction, ptx.find(start)));
  ptx = ptx.substr(ptx.rfind(".loc "));
  return std::string(ptx.substr(0, ptx.find('\n')));
}

std::string RecoveredFrom(const char* file) { return RecoverPtx(Cubin(ImageFile(file))).at(0); }

TEST(RecoverPtx, PutsEachAccessBackAtItsLine) {
  const std::string ptx = RecoveredFrom("lines.cubin");
  EXPECT_EQ(LocationOf(ptx, ".entry Scale", "st.global"), absl::StrCat(".loc 1 ", kStore, " 0"));
  EXPECT_EQ(LocationOf(ptx, ".entry Clear", "st.global"), absl::StrCat(".loc 1 ", kClear, " 0"));
  EXPECT_TRUE(absl::StrContains(ptx, "/tests/instrument/binary/kernels.cu\""));
}

TEST(RecoverPtx, KeepsInlinedCalls) {
  const std::string location =
      LocationOf(RecoveredFrom("lines.cubin"), ".entry Scale", "ld.global");
  EXPECT_TRUE(absl::StartsWith(location, absl::StrCat(".loc 1 ", kLoad, " 0, function_name")))
      << location;
  EXPECT_TRUE(absl::EndsWith(location, absl::StrCat("inlined_at 1 ", kCall, " 0"))) << location;
}

TEST(RecoverPtx, ReadsDebugBuilds) {
  EXPECT_EQ(LocationOf(RecoveredFrom("debug.cubin"), ".entry Clear", "st.u32"),
            absl::StrCat(".loc 1 ", kClear, " 0"));
}

TEST(RecoverPtx, FindsNothingInWhatIsNoCubin) { EXPECT_TRUE(RecoverPtx(Cubin("\177ELF")).empty()); }

}  // namespace
}  // namespace cudaguard::instrument
