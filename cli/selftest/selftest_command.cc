#include "cli/selftest/selftest_command.h"

#include <memory>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/input.h"
#include "base/options.h"
#include "base/settings_list.h"
#include "cli/console.h"
#include "cli/selftest/memory_tests.h"
#include "cli/selftest/multiprocessor_tests.h"

namespace cudaguard {
namespace {

struct SelftestRequest {
  int device = 0;
  uint64_t most_bytes = UINT64_MAX;
  bool inject_error = false;
};

bool RunTests(const SelftestRequest& request) {
  const selftest::Card card(selftest::OpenDevice(request.device));
  selftest::MemoryTests memory(card, request.most_bytes);
  Print(absl::StrFormat("testing device %d, %s, over %d MiB of its memory\n", request.device,
                        card.Name(), memory.bytes() >> 20));
  bool passed = true;
  const auto show = [&](const selftest::TestResult& result) {
    passed &= result.passed;
    Print(absl::StrFormat("%-7s %-18s %s\n", result.passed ? "ok" : "FAILED", result.name,
                          result.text));
  };
  if (request.inject_error) memory.InjectError();
  show(memory.Patterns());
  show(memory.MovingInversions());
  show(memory.Addresses());
  const double copy = memory.CopyBandwidth();
  show(TestSharedMemory(card));
  show(TestArithmetic(card));
  Print(absl::StrFormat(
      "memory passes ran at %.0f GB/s, %.0f%% of a device-to-device copy's %.0f GB/s\n",
      memory.PassBandwidth() / 1e9, 100 * memory.PassBandwidth() / copy, copy / 1e9));
  return passed;
}

int Run(const SelftestRequest& request, const Arguments& operands) {
  if (!operands.empty())
    throw InputError("selftest takes no operand such as " + Quoted(operands[0]));
  bool passed = false;
  try {
    passed = RunTests(request);
  } catch (const selftest::DriverError& error) {
    if (!IsDeviceFault(error.result))
      throw InputError(std::string("the self-test could not run: ") + error.what());
    Print(absl::StrFormat("%-7s %-18s %s\n", "FAILED", "a correct kernel", error.what()));
  }
  Print(passed ? "passed\n" : "failed\n");
  return passed ? 0 : kSelftestFailed;
}

}  // namespace

Flag DeviceFlag(int& ordinal) {
  return {"device", "N", "The device to examine, by its CUDA number; 0 by default.",
          [&ordinal](const std::string& value) {
            if (!absl::SimpleAtoi(value, &ordinal) || ordinal < 0) {
              throw InputError("--device takes a number from 0 up, not " + Quoted(value));
            }
          }};
}

Command SelftestCommand() {
  const auto request = std::make_shared<SelftestRequest>();
  const auto set_memory = [request](const std::string& value) {
    const std::optional<uint64_t> bytes = ParseByteSize(value);
    if (!bytes) throw InputError("--memory takes a size such as 4G, not " + Quoted(value));
    request->most_bytes = *bytes;
  };
  return {
      .name = "selftest",
      .usage = "[OPTION...]",
      .summary = "Test the card's memory and arithmetic, in under a minute. Status 1 if it fails.",
      .flags = {DeviceFlag(request->device),
                {"memory", "SIZE", "Test at most this much memory; by default all that is free.",
                 set_memory},
                {"inject-error", "",
                 "Corrupt one word between a write and its read, to see the test fail.",
                 [request](const std::string&) { request->inject_error = true; },
                 Flag::Value::kNone}},
      .run = [request](const Arguments& operands) { return Run(*request, operands); }};
}

}  // namespace cudaguard
