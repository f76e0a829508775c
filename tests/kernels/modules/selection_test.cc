#include <gtest/gtest.h>

#include "base/coverage.h"
#include "kernels/modules/jit_options.h"
#include "kernels/modules/module_builder.h"
#include "kernels/modules/static_libraries.h"

namespace cudaguard {
namespace {

// void ns::f<int, float>(int*)
constexpr const char* kTemplate = "_ZN2ns1fIifEEvPT_";

TEST(NameWithoutSignature, DropsReturnTypeAndParameters) {
  EXPECT_EQ(NameWithoutSignature(kTemplate), "ns::f<int, float>");
  EXPECT_EQ(NameWithoutSignature("_Z4fillPii"), "fill");
  EXPECT_EQ(NameWithoutSignature("_ZN12_GLOBAL__N_11kEPFviE"), "(anonymous namespace)::k");
  EXPECT_EQ(NameWithoutSignature("add_one"), "add_one");
}

TEST(IsSelected, TakesAnySpellingOfTheName) {
  for (const char* glob : {"ns::f", "ns::f<int,float>", "ns::f<int, float>*", "*::f<*", kTemplate,
                           "void ns::f<int, float>(int*)", "other | ns::?"}) {
    EXPECT_TRUE(IsSelected(kTemplate, glob, "")) << glob;
    EXPECT_FALSE(IsSelected(kTemplate, "", glob)) << glob;
  }
  EXPECT_FALSE(IsSelected(kTemplate, "ns::g*", ""));
  EXPECT_FALSE(IsSelected(kTemplate, "ns::*", "ns::f"));
  EXPECT_TRUE(IsSelected(kTemplate, "", ""));
}

TEST(RefusalCounter, NamesOnlyTheFirstFewKernels) {
  for (int kernel = 0; kernel < 100; ++kernel) {
    ++RefusalCounter({Gap::kNoPtx}, "k" + std::to_string(kernel), "/lib/libmany.so");
  }
  const std::vector<CoverageReason> reasons = CoverageSoFar().reasons;
  ASSERT_EQ(reasons.size(), 5);
  EXPECT_TRUE(reasons.front().text.starts_with("k0 in libmany.so ran")) << reasons.front().text;
  EXPECT_EQ(reasons.back().count, 96);
}

TEST(PassesThroughStaticNvidiaLibrary, TellsTheLibraryFromTheProgramsOwnHelpers) {
  EXPECT_TRUE(PassesThroughStaticNvidiaLibrary({{"helper()"}, {"cufftExecC2C"}, {"main"}}));
  EXPECT_FALSE(PassesThroughStaticNvidiaLibrary({{"cublasTest(int)"}, {"curandom"}, {"main"}}));
  EXPECT_FALSE(PassesThroughStaticNvidiaLibrary({{"cublasTest", "test.c", 3}}));
}

TEST(AssemblerOptionsFor, TurnsThreadsIntoRegisters) {
  const CUjit_option options[] = {CU_JIT_THREADS_PER_BLOCK, CU_JIT_OPTIMIZATION_LEVEL};
  void* const values[] = {reinterpret_cast<void*>(768), nullptr};
  EXPECT_EQ(AssemblerOptionsFor(2, options, values), " -O 0 -maxrregcount=80");
  EXPECT_EQ(AssemblerOptionsFor(0, nullptr, nullptr), "");
}

TEST(BuiltModule, SurvivesTheCache) {
  BuiltModule built{.cubin = std::string("\177ELF\0", 5)};
  built.module.checked["k"] = {.name = "k", .parameters = {{0, 8}}, .root_offsets = {0}};
  built.module.skipped["s"] = {Gap::kUnsupportedPtx, "why"};
  built.module.packed_sites =
      PackSites({{.locations = {{"f", "caf\xe9.cu", 3}}, .root_offset = 0}});
  const std::string bytes = Serialize(built);
  static const BuiltModule read = Deserialize(bytes).value();
  EXPECT_EQ(Serialize(read), bytes);
  EXPECT_EQ(SitesOf(read.module).at(0).locations.at(0).file, "caf\xe9.cu");
  EXPECT_EQ(SitesOf(read.module).at(0).root_offset, 0);
  EXPECT_FALSE(Deserialize(bytes.substr(0, 20)));
}

}  // namespace
}  // namespace cudaguard
