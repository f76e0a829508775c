#include "instrument/sass/shared_merging.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

namespace cudaguard::instrument::sass {
namespace {

constexpr int kFirst = 4, kCount = 4, kUniformZero = 63;

// Straight code, with what its registers hold before each instruction.
class Trace {
 public:
  explicit Trace(std::mt19937& random) : random_(random) {
    for (auto* file : {&now_.registers, &now_.uniforms}) {
      for (int reg = kFirst; reg < kFirst + kCount; ++reg) (*file)[reg] = Unknown();
    }
    for (int i = 0; i < 40; ++i) AddInstruction();
  }

  uint32_t EndOf(const Check& check) const {
    const Access& access = check.query.access;
    const State& state = before_[check.at];
    return access.scale * state.registers[access.base] + access.offset + access.size +
           (access.uniform_base != kNoUniform ? state.uniforms[access.uniform_base] : 0);
  }

  std::vector<Instruction> code;
  std::vector<Check> checks;

 private:
  struct State {
    std::array<uint32_t, kFirst + kCount> registers{}, uniforms{};
  };

  uint32_t Unknown() { return (1 << 16) + random_() % 4096; }
  int Any() { return kFirst + static_cast<int>(random_() % kCount); }

  void AddAccess(int base) {
    const auto at = static_cast<uint32_t>(code.size());
    const Access access{.space = Space::kShared,
                        .base = base,
                        .uniform_base = random_() % 2 != 0 ? Any() : kNoUniform,
                        .scale = random_() % 8 == 0 ? 4 : 1,
                        .offset = static_cast<int32_t>(random_() % 4096),
                        .size = 1 << random_() % 5};
    checks.push_back({.at = at, .subject = at, .query = {access, random_() % 4 == 0 ? 0 : kTrue}});
    code.emplace_back(kSts);
  }

  void AddInstruction() {
    before_.push_back(now_);
    const int result = Any(), a = Any(), b = Any();
    const auto number = static_cast<uint32_t>(random_() % 1024);
    const auto emit = [&](int opcode, Source source, int c) {
      return &code.emplace_back(Instruction(opcode)
                                    .With(kGuard, kTrue)
                                    .With(kForm, source.form)
                                    .With(kResult, result)
                                    .With(kA, a)
                                    .With(kImmediate, source.value)
                                    .With(kC, c));
    };
    uint32_t &target = now_.registers[result], &uniform_target = now_.uniforms[result];
    switch (random_() % 12) {
      case 0:
        emit(kIadd3, Number(number), kZero);
        target = now_.registers[a] + number;
        break;
      case 1:
        emit(kViadd, UniformRegister(b), 0);
        target = now_.registers[a] + now_.uniforms[b];
        break;
      case 2: {
        Instruction* logic = emit(kLop3, Number(number), kZero);
        *logic = logic->With({72, 8}, 0x3c);
        target = now_.registers[a] ^ number;
        break;
      }
      case 3:
        emit(kIadd3, Number(number), b);
        target = now_.registers[a] + number + now_.registers[b];
        break;
      case 4:
        emit(kUniform + kIadd3, Number(number), kUniformZero);
        uniform_target = now_.uniforms[a] + number;
        break;
      case 5:
        emit(kUniform + kMov, UniformRegister(b), 0);
        uniform_target = now_.uniforms[b];
        break;
      case 6:
        emit(kR2UR, Register(0), 0);
        uniform_target = Unknown();
        break;
      default:
        AddAccess(a);
    }
  }

  std::mt19937& random_;
  State now_;
  std::vector<State> before_;
};

TEST(MergeSharedChecks,
     EachAccessFollowsATestThatReachesAsFarAndNoTestReachesFurtherThanItsAccess) {
  std::mt19937 random(3);
  size_t dropped = 0;
  for (int round = 0; round < 3000; ++round) {
    const Trace trace(random);
    const Block whole{0, static_cast<uint32_t>(trace.code.size())};
    const std::vector<Check> merged =
        MergeSharedChecks(trace.checks, trace.code, {&whole, 1}, kUniformZero);
    dropped += trace.checks.size() - merged.size();
    uint32_t tested = 0;
    auto next = merged.begin();
    for (const Check& own : trace.checks) {
      if (next != merged.end() && next->at == own.at)
        tested = std::max(tested, trace.EndOf(*next++));
      ASSERT_GE(tested, trace.EndOf(own)) << round;
    }
    for (const Check& check : merged) {
      const auto subject = std::ranges::find(trace.checks, check.subject, &Check::at);
      ASSERT_EQ(trace.EndOf(check), trace.EndOf(*subject)) << round;
      ASSERT_TRUE(subject->query.guard == kTrue || check.subject == check.at) << round;
    }
  }
  EXPECT_GT(dropped, 3000);
}

}  // namespace
}  // namespace cudaguard::instrument::sass
