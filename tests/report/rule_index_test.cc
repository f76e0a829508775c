#include "report/rule_index.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"
#include "tests/report/sample_finding.h"

namespace cudaguard {
namespace {

TEST(RuleIndex, NeverDropsARuleThatMatches) {
  Finding finding = SampleFinding();
  finding.operand = "A";
  finding.stack[0].function = "ns::Step(int) [clone .isra.0]";
  const std::vector<Setting> facts = {{"kind", "out-of-bounds-read"},
                                      {"api", "cudaLaunchKernel"},
                                      {"operand", "A"},
                                      {"kernel", "scale"},
                                      {"caller", "ns::Step(int)"},
                                      {"function", "main"},
                                      {"file", "lib/scale.cuh"},
                                      {"line", "58"},
                                      {"line", "7"},
                                      {"module", "libstep.so.2"},
                                      {"offset", "0x2200"},
                                      {"offset", "0"}};
  std::mt19937 random(1);
  std::vector<Rule> rules(2000);
  for (Rule& rule : rules) {
    for (size_t count = 1 + random() % 2; count > 0; --count) {
      Setting& condition = rule.conditions.emplace_back(facts[random() % facts.size()]);
      const char* const kEdits[] = {"*", "?", "x", ""};
      condition.value.replace(random() % condition.value.size(), random() % 2,
                              kEdits[random() % 4]);
    }
  }
  const std::vector<size_t> candidates = RuleIndex(rules).CandidatesFor(finding);
  size_t matches = 0;
  for (size_t i = 0; i < rules.size(); ++i) {
    if (!rules[i].Suppresses(finding)) continue;
    ++matches;
    EXPECT_TRUE(std::ranges::binary_search(candidates, i)) << FormatRule(rules[i]);
  }
  EXPECT_GT(matches, 200);
}

TEST(RuleIndex, LeavesFewOfThousandsToTry) {
  Finding finding = SampleFinding();
  std::vector<Rule> rules;
  for (int number = 0; number < 3000; ++number) {
    finding.stack[0].function = absl::StrCat("Solver::Step", number, "()");
    rules.push_back(RuleToSuppress(finding));
  }
  EXPECT_LT(RuleIndex(rules).CandidatesFor(finding).size(), 20);
}

}  // namespace
}  // namespace cudaguard
