#include "report/suppressions.h"

#include <gtest/gtest.h>

#include "absl/strings/match.h"
#include "base/input.h"
#include "tests/report/random_text.h"
#include "tests/report/sample_finding.h"

namespace cudaguard {
namespace {

Rule Parsed(const std::string& line) { return ParseRules(line, "rules").at(0); }

TEST(Suppressions, AllConditionsOfARuleMustHold) {
  const struct {
    const char* rule;
    bool matches;
  } kCases[] = {
      {"kind=out-of-bounds-*", true},
      {"KIND = Out-Of-Bounds-Read  # old", true},
      {"kind=leak", false},
      {"kernel=scale", true},
      {"kernel=scale<float, 4>", true},
      {"kernel=scal", false},
      {"function=ns::Step", true},
      {"function=main", true},
      {"function=Setup", false},
      {"caller=ns::*", true},
      {"caller=main", false},
      {"module=libstep.so*", true},
      {"module=step.so*", false},
      {"module=app offset=0x1100", true},
      {"file=lib/*.cu", true},
      {"file=scale.cuh line=7", true},
      {"file=step.cu line=31", false},
      {"function=main module=libstep*", false},
      {"kind=*read api=cuda* kernel=scale file=main.cc", true},
      {"kind=*read, kernel=scale", true},
      {"kernel:scale", true},
      {"kind=*read api=cublas*", false},
      {"pad=256 function=main", false},
  };
  for (const auto& [rule, matches] : kCases)
    EXPECT_EQ(Parsed(rule).Suppresses(SampleFinding()), matches) << rule;
}

TEST(Suppressions, ErrorsNameLineAndCause) {
  const struct {
    const char *line, *want;
  } kCases[] = {
      {"kernal=a", "did you mean kernel?"},
      {"kind=use-after-fre", "did you mean use-after-free?"},
      {"scale", "expected key=value"},
      {"kernel=", "no value"},
      {"file=a file=b", "twice"},
      {"pad=lots file=a", "a size"},
      {"pad=256", "where memory is allocated"},
      {"pad=256 kernel=a", "where memory is allocated"},
      {"version=2", "reads version 1"},
  };
  for (const auto& [line, want] : kCases) {
    try {
      ParseRules(std::string("# rules\r\n\r\n") + line, "rules");
      ADD_FAILURE() << line;
    } catch (const InputError& error) {
      EXPECT_TRUE(absl::StartsWith(error.what(), "rules:3: ") &&
                  absl::StrContains(error.what(), want))
          << error.what();
    }
  }
}

TEST(Suppressions, AGeneratedRuleMatchesItsFindingWhateverTheNames) {
  std::mt19937 random(1);
  const auto name = [&] { return RandomText(random, "ab=:,; #'\"\\[]*?<>()\n/", 8); };
  for (int round = 0; round < 3000; ++round) {
    Finding finding = SampleFinding();
    finding.kernel->name = name();
    finding.stack[0] = {
        .function = name(), .file = name(), .module = name(), .offset = random() % 2};
    const std::string line = FormatRule(RuleToSuppress(finding));
    ASSERT_TRUE(Parsed(line).Suppresses(finding)) << line;
    finding.kind = Kind::kLeak;
    ASSERT_FALSE(Parsed(line).Suppresses(finding)) << line;
  }
}

TEST(Suppressions, TheProposedPadCoversTheOverrun) {
  std::mt19937 random(2);
  for (int round = 0; round < 500; ++round) {
    Finding finding = SampleFinding();
    finding.access->size = 1 + random() % 1000000;
    const Rule rule = Parsed(FormatRule(RulesToPad(finding).at(0)));
    ASSERT_GE(*rule.pad, finding.access->size);
    ASSERT_TRUE(rule.Pads(finding.allocation->stack));
    ASSERT_FALSE(rule.Pads(finding.stack));
  }
}

TEST(Suppressions, NoPadIsProposedWhereNoneHelps) {
  for (const AccessInfo access :
       {AccessInfo{0, 4, -4}, AccessInfo{0, UINT64_MAX, 400}, AccessInfo{0, 4, INT64_MAX}}) {
    Finding finding = SampleFinding();
    finding.access = access;
    EXPECT_TRUE(RulesToPad(finding).empty());
  }
}

}  // namespace
}  // namespace cudaguard
