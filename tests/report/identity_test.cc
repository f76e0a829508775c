#include "report/identity.h"

#include <gtest/gtest.h>

#include "tests/report/sample_finding.h"

namespace cudaguard {
namespace {

TEST(Identity, FingerprintsNeverChangeBetweenReleases) {
  EXPECT_EQ(FingerprintOf(SampleFinding()), "aea839fd0a93131e");
}

TEST(Identity, TellsWhatIsTheSameSiteAndTheSameBug) {
  const struct {
    const char* why;
    void (*change)(Finding&);
    bool same_site, same_fingerprint;
  } kCases[] = {
      {"unrolled loop", [](Finding& f) { f.stack[0].offset += 16; }, true, true},
      {"load address", [](Finding& f) { f.access->address = f.allocation->address = 1; }, true,
       true},
      {"other checkout", [](Finding& f) { f.stack[0].file = "/ci/lib/step.cu"; }, true, true},
      {"other libc",
       [](Finding& f) { f.stack.push_back({.module = "/lib/libc.so.6", .offset = 9}); }, true,
       true},
      {"interpreter frame",
       [](Finding& f) {
         f.stack.insert(f.stack.begin() + 1, {.module = "/bin/python3.12", .offset = 9});
       },
       true, true},
      {"shifted host line", [](Finding& f) { ++f.stack[0].line; }, false, true},
      {"shifted kernel line", [](Finding& f) { ++f.kernel->line; }, false, true},
      {"cloned function", [](Finding& f) { f.stack[0].function += " [clone .isra.0]"; }, false,
       true},
      {"other buffer", [](Finding& f) { ++f.allocation->stack[0].line; }, false, true},
      {"other kind", [](Finding& f) { f.kind = Kind::kOutOfBoundsWrite; }, false, false},
      {"warning", [](Finding& f) { f.severity = Severity::kWarning; }, false, false},
      {"other kernel", [](Finding& f) { f.kernel->name = "shift"; }, false, false},
      {"other caller", [](Finding& f) { f.stack[0].function = "Other()"; }, false, false},
  };
  for (const auto& c : kCases) {
    Finding changed = SampleFinding();
    c.change(changed);
    EXPECT_EQ(SiteOf(changed) == SiteOf(SampleFinding()), c.same_site) << c.why;
    EXPECT_EQ(FingerprintOf(changed) == FingerprintOf(SampleFinding()), c.same_fingerprint)
        << c.why;
  }
}

TEST(Identity, MadeUpNamesAreStable) {
  EXPECT_EQ(StableName("main::{lambda(int)#2}::operator()"),
            StableName("main::{lambda(int)#13}::operator()"));
  EXPECT_EQ(StableName("_GLOBAL__N__1a2b_4_a_cu_9f::k()"),
            StableName("_GLOBAL__N__77_4_a_cu_01::k()"));
}

TEST(Identity, BlamesTheProgramRatherThanItsPackages) {
  const Stack stack = {{"at::add", "", 0, "/venv/site-packages/torch/lib/libtorch.so", 9},
                       {"forward", "/venv/site-packages/torch/nn.py", 3},
                       {"train", "/home/train.py", 8}};
  EXPECT_EQ(ProgramFrame(stack), &stack[2]);
}

}  // namespace
}  // namespace cudaguard
