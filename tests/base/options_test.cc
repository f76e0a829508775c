#include "base/options.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/settings_list.h"
#include "tests/report/random_text.h"

namespace cudaguard {
namespace {

Options Parsed(absl::string_view text) {
  Options options = DefaultOptions();
  EXPECT_EQ(ParseOptions(text, options), std::nullopt) << text;
  return options;
}

TEST(Options, EveryDefaultIsValid) {
  Options options;
  for (const OptionSpec& spec : OptionTable()) {
    EXPECT_EQ(SetOption(spec.key, spec.default_text, options), std::nullopt);
  }
  EXPECT_EQ(DefaultOptions().exitcode.status, 86);
}

TEST(Options, ReadsThemAsPeopleTypeThem) {
  for (const char* text :
       {"json=a b.jsonl:leaks=1:guard=start", "json=a b.jsonl,leaks=1,guard=start,",
        "json=a b.jsonl leaks=true; guard=start;", " JSON = a b.jsonl : Leaks=YES :: guard=Start\r",
        "\xEF\xBB\xBFjson='a b.jsonl'\r\n\r\nleaks=\"on\"\r\n--guard=start\r\n",
        "json=x:leaks=0:guard=end:json=a b.jsonl:leaks=1:guard=start"}) {
    const Options options = Parsed(text);
    EXPECT_EQ(options.json.pattern, "a b.jsonl") << text;
    EXPECT_TRUE(options.leaks) << text;
    EXPECT_EQ(options.guard, GuardSide::kStart) << text;
  }
}

TEST(Options, QuotesProtectSeparators) {
  EXPECT_EQ(Parsed("kernels='ns::f<a,b>*':leaks=1").kernels, "ns::f<a,b>*");
  EXPECT_EQ(Parsed("log='it''s'").log.pattern, "it's");
  EXPECT_EQ(Parsed("log=/home/o'brien/log:leaks=1").log.pattern, "/home/o'brien/log");
}

TEST(Options, NamesTheCauseOnOneLine) {
  const struct {
    const char *text, *want;
  } kCases[] = {
      {"halt_on_eror=1", "did you mean halt_on_error?"},
      {"halt=1", "did you mean halt_on_error?"},
      {"json=a lekas=1", "did you mean leaks?"},
      {"guard=strat", "did you mean start?"},
      {"leaks=ture", "did you mean true?"},
      {"leaks=", "for leaks"},
      {"leaks", "expected key=value"},
      {"halt_on_eror", "did you mean halt_on_error=VALUE?"},
      {"kernels=ns::f", "kernels='ns::f"},
      {"kernels='a", "no closing quote"},
      {"kernels='a'b\nc", "followed by"},
      {"exitcode=256", "0 to 255"},
      {"align=48", "power of two"},
      {"pad=-1", "a size"},
      {"pad=1.5", "a size"},
      {"pad=nan", "a size"},
      {"pad=99999999999999999999G", "a size"},
      {"compile_limit=inf", "seconds"},
      {"json=out.%z", "%p, %r or %%"},
  };
  for (const auto& [text, want] : kCases) {
    Options options;
    const std::string problem = ParseOptions(text, options).value_or("");
    EXPECT_TRUE(absl::StrContains(problem, want)) << text << " gave " << problem;
    EXPECT_FALSE(absl::StrContains(problem, '\n')) << problem;
  }
}

TEST(Options, SizesScaleByPowersOf1024) {
  std::mt19937 random(1);
  for (int round = 0; round < 1000; ++round) {
    const uint64_t count = random() % 65536, power = random() % 3;
    const std::string text =
        absl::StrCat(count, RandomText(random, " ", 1), std::string(1, "kMG"[power]),
                     std::array{"", "B", "iB"}[random() % 3]);
    EXPECT_EQ(ParseByteSize(text), count << (10 * (power + 1))) << text;
  }
  EXPECT_EQ(ParseByteSize("1.5K"), 1536);
  EXPECT_EQ(ParseByteSize("0x1b"), 27);
}

TEST(Options, PathsExpandPidAndRank) {
  setenv("SLURM_PROCID", "7", 1);
  setenv("RANK", "3", 1);
  EXPECT_EQ(ExpandPath({"%%p.%p.%r"}), absl::StrCat("%p.", getpid(), ".3"));
  unsetenv("RANK");
  EXPECT_EQ(ExpandPath({"%r"}), "7");
  unsetenv("SLURM_PROCID");
}

TEST(Settings, AnyValueSurvivesFormatting) {
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    std::vector<Setting> written, read;
    std::string text;
    for (const char* key : {"a", "b_c", "d"}) {
      written.push_back({key, RandomText(random, "ab=:,; \t\r\n'\"\\\xff", 8)});
      text += FormatSetting(key, written.back().value) + ":, \n"[random() % 4];
    }
    ASSERT_EQ(SplitSettings(text, kOptionSeparators, read), std::nullopt) << text;
    ASSERT_TRUE(read == written) << text;
  }
}

TEST(Settings, WhateverIsAcceptedReadsBackTheSame) {
  std::mt19937 random(3);
  int accepted = 0;
  for (int round = 0; round < 20000; ++round) {
    std::vector<Setting> first, second;
    const std::string text = "a=" + RandomText(random, "aa==:; '\"\n", 10);
    if (SplitSettings(text, kOptionSeparators, first)) continue;
    ++accepted;
    for (const auto& [key, value] : first)
      SplitSettings(FormatSetting(key, value), kOptionSeparators, second);
    ASSERT_TRUE(first == second) << text;
  }
  EXPECT_GT(accepted, 1000);
}

TEST(Settings, ADroppedLetterFindsItsKey) {
  std::vector<std::string> keys;
  for (const OptionSpec& spec : OptionTable()) keys.push_back(spec.key);
  for (const std::string& key : keys) {
    for (size_t i = 0; key.size() > 5 && i < key.size(); ++i) {
      EXPECT_EQ(NearestSpelling(std::string(key).erase(i, 1), keys), key);
    }
  }
}

}  // namespace
}  // namespace cudaguard
