// Runs the plan over made-up programs, and checks the verdict on its results.
#include "cli/triage/verdict.h"

#include <gtest/gtest.h>

#include <functional>

#include "cli/selftest/multiprocessor_tests.h"
#include "cli/triage/plan.h"

namespace cudaguard::triage {
namespace {

using Program = std::function<Experiment(const Trial&, int run)>;

Experiment Clean(int status = 0) {
  Experiment experiment{.status = status};
  experiment.report.processes = 1;
  experiment.report.summary.coverage.launches_guarded = 1;
  return experiment;
}

Experiment Finds(const Finding& finding, const std::string& site = "here") {
  Experiment experiment = Clean();
  experiment.report.findings.push_back({.finding = finding, .site = site});
  return experiment;
}

AllocationInfo Operand(const std::string& name, uint64_t caller) {
  return {.size = 4096,
          .stack = {{.module = "app", .offset = 1}, {.module = "app", .offset = caller}},
          .role = "operand " + name};
}

Finding Fault(Blame blame, bool exact = false, const char* error = "CUDA_ERROR_ILLEGAL_ADDRESS") {
  return {.blame = blame,
          .fault = FaultInfo{error, 1, exact},
          .arguments = {Operand("A", 10), Operand("B", 20)}};
}

Program Always(const Experiment& experiment) {
  return [=](const Trial&, int) { return experiment; };
}

Program OnlyWith(const char* key, const Experiment& experiment) {
  return [=](const Trial& trial, int) { return trial.Sets(key) ? experiment : Clean(); };
}

// Goes `reach` bytes outside operand B.
Program Overruns(Blame blame, uint64_t reach, bool before_start = false) {
  return [=](const Trial& trial, int) {
    const bool padded =
        trial.pad >= reach && (trial.padded.empty() || trial.padded[0].role == "operand B");
    return padded || trial.Sets("guard") != before_start ? Clean() : Finds(Fault(blame));
  };
}

Program Wanders(bool exact) {
  return [=](const Trial&, int run) {
    return Finds(Fault(Blame::kUnknown, exact), std::to_string(run));
  };
}

Program Once(const Finding& finding) {
  return [=](const Trial&, int run) { return run == 0 ? Finds(finding) : Clean(); };
}

Evidence Examine(const Program& program) {
  int run = 0;
  return {Investigate([&](const Trial& trial) {
    Experiment experiment = program(trial, run++);
    experiment.trial = trial;
    return experiment;
  })};
}

TEST(Verdict, FollowsFromTheExperiments) {
  const Finding bug{.kind = Kind::kOutOfBoundsRead}, misaligned{.kind = Kind::kMisaligned};
  Experiment asserts = Clean();
  asserts.report.summary.coverage.reasons = {{"device-assert"}};
  using enum Answer;
  using enum Selftest;
  // clang-format off
  const struct { const char* why; Program program; Answer answer; const char* cause; Selftest selftest = kPassed; Health health = {}; } cases[] = {
      {"clean", Always(Clean()), kNoFaultFound, "clean"},
      {"a finding", Always(Finds(bug)), kProgram, "finding"},
      {"a finding on a bad card", Always(Finds(bug)), kProgram, "finding", kFailed},
      {"a finding at the front", OnlyWith("guard", Finds(bug)), kProgram, "finding"},
      {"a finding inside a pool", OnlyWith("pools", Finds(bug)), kProgram, "finding"},
      {"a warning", Always(Finds({.kind = Kind::kOutOfBoundsRead, .severity = Severity::kWarning})), kProgram, "warning"},
      {"misaligned as it is", Always(Finds(misaligned)), kProgram, "finding"},
      {"misaligned by us", OnlyWith("align", Finds(misaligned)), kNoFaultFound, "clean"},
      {"a fault from our alignment", OnlyWith("align", Finds(Fault(Blame::kProgram, false, "CUDA_ERROR_MISALIGNED_ADDRESS"))), kNoFaultFound, "clean"},
      {"it cannot run with split pools", OnlyWith("pools", Clean(1)), kNoFaultFound, "clean"},
      {"its own kernel overruns", Overruns(Blame::kProgram, 600), kProgram, "overrun"},
      {"a wild pointer", Always(Finds(Fault(Blame::kProgram))), kProgram, "repeatable-fault"},
      {"the library overruns", Overruns(Blame::kLibrary, 600), kLibrary, "overrun"},
      {"a library call that we cannot check", Overruns(Blame::kUnknown, 600), kInconclusive, "unverified-operands"},
      {"padding does not help the library", Always(Finds(Fault(Blame::kLibrary))), kInconclusive, "repeatable-fault"},
      {"a checked kernel faults once", Once(Fault(Blame::kUnknown, true)), kHardwareOrDriver, "checked-kernel-faults"},
      {"a checked kernel traps", Always(Finds(Fault(Blame::kUnknown, true, "CUDA_ERROR_LAUNCH_FAILED"))), kInconclusive, "repeatable-fault"},
      {"faults wander", Wanders(false), kHardwareOrDriver, "wandering-faults"},
      {"one fault proves nothing", Once(Fault(Blame::kProgram)), kInconclusive, "not-repeatable"},
      {"but it does with ECC errors", Once(Fault(Blame::kProgram)), kHardwareOrDriver, "device-evidence", kPassed, {{"ECC"}}},
      {"wrong results", Always(Clean(1)), kInconclusive, "program-failed"},
      {"wrong results on a bad card", Always(Clean(1)), kHardwareOrDriver, "device-evidence", kFailed},
      {"watchdog", Always(Finds(Fault(Blame::kProgram, false, "CUDA_ERROR_LAUNCH_TIMEOUT"))), kHardwareOrDriver, "watchdog-timeout"},
      {"stack", Always(Finds(Fault(Blame::kUnknown, true, "CUDA_ERROR_HARDWARE_STACK_ERROR"))), kProgram, "stack-overflow"},
      {"assert", Always(asserts), kProgram, "device-assert"},
  };
  // clang-format on
  for (const auto& c : cases) {
    Evidence evidence = Examine(c.program);
    evidence.selftest = c.selftest;
    evidence.health = c.health;
    ASSERT_EQ(Obstacle(evidence.experiments.front()), "") << c.why;
    const Verdict verdict = Decide(evidence);
    EXPECT_STREQ(NameOf(verdict.answer), NameOf(c.answer)) << c.why;
    EXPECT_EQ(verdict.cause, c.cause) << c.why;
    EXPECT_LE(evidence.experiments.size(), 16) << c.why;
  }
}

TEST(Overrun, IsBracketedOnTheRightSideOfTheRightOperand) {
  for (const bool before_start : {false, true}) {
    for (uint64_t reach = 1; reach < (64 << 20); reach = reach * 3 + 1) {
      const std::optional<Overrun> overrun =
          FindOverrun(Examine(Overruns(Blame::kLibrary, reach, before_start)).experiments);
      ASSERT_TRUE(overrun) << reach;
      EXPECT_EQ(overrun->operand, "B");
      EXPECT_EQ(overrun->before_start, before_start);
      EXPECT_LT(overrun->more_than, reach);
      EXPECT_GE(overrun->at_most, reach);
      EXPECT_LE(overrun->at_most, 2 * reach + 31);
    }
  }
}

TEST(Obstacle, NamesWhyThereIsNoVerdict) {
  Experiment hangs = Clean(137), reads = Clean(1);
  hangs.end = Experiment::End::kTimedOut;
  reads.lacked_input = true;
  const std::pair<Experiment, const char*> cases[] = {
      {hangs, "hangs"},
      {reads, "needs input"},
      {{.status = 3}, "failed with status 3 without using CUDA"}};
  for (const auto& [experiment, words] : cases) {
    EXPECT_NE(Obstacle(experiment).find(words), std::string::npos) << words;
    EXPECT_EQ(Examine(Always(experiment)).experiments.size(), 1) << words;
  }
}

TEST(Selftest, TheMinorityDissents) {
  const selftest::BlockResult results[] = {{7, 0}, {9, 1}, {9, 2}, {9, 0}};
  EXPECT_EQ(selftest::Dissenters(results), std::set<uint32_t>{0});
  EXPECT_TRUE(selftest::Dissenters(std::span(results).subspan(1)).empty());
}

}  // namespace
}  // namespace cudaguard::triage
