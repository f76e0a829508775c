#include "blas/checks/problem.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/driver/driver.h"
#include "base/thread_id.h"
#include "blas/explain.h"
#include "blas/extent.h"
#include "blas/hints.h"

namespace cudaguard::blas {
namespace {

using What = Problem::What;

Direction DirectionOf(const Operand& operand) {
  return operand.Is(kWritten) ? Direction::kWrite : Direction::kRead;
}

// Whether the call is right after all if a scalar on the device happens to be zero.
bool DependsOnDeviceScalar(const Problem& problem) {
  const bool overlap = problem.what == What::kOverlap;
  const Operand& input = overlap ? problem.other : problem.operand;
  return input.factor.name != nullptr && input.factor.host_value == nullptr &&
         (overlap || !input.Is(kAlwaysLoaded));
}

void ExplainOverrun(const Operand& operand, const Allocation& allocation, Finding& finding) {
  if (operand.layout == Layout::kMatrix && operand.batch.value == 1 && operand.element.bits >= 8) {
    const auto size = [](const Term& term) { return static_cast<uint64_t>(term.value); };
    finding.matrix = {size(operand.rows), size(operand.columns), size(operand.step),
                      operand.element.bits / 8};
  }
  const uint64_t offset = operand.address - allocation.address;
  if (allocation.freed() || offset > allocation.size) return;
  const std::string outside = DescribeOutside(operand, allocation.size - offset);
  for (Detail& detail : finding.details) {
    if (detail.label == "overrun" && !outside.empty()) absl::StrAppend(&detail.text, "; ", outside);
  }
  finding.hints = OverrunHints(operand, offset, allocation.size);
}

std::string UnreachableHint(const Problem& problem) {
  const Operand& operand = problem.operand;
  if (operand.address == 0) return "check that its allocation succeeded and that it was assigned.";
  if (absl::string_view(operand.element.plural) == kPointer.plural) {
    return "the array of pointers must be in device memory itself, like the matrices it points to.";
  }
  if (operand.columns.name == nullptr) {
    return "the pointer mode is device, so scalars and results must be in device memory too.";
  }
  return "pass a copy in device memory, or allocate it with cudaMallocManaged or cudaMallocHost.";
}

// The message and hint for everything but a range.
void Word(const Problem& problem, Finding& finding) {
  const Operand& operand = problem.operand;
  const std::string& api = finding.api;
  const char* verb = operand.Is(kWritten) ? "write" : "read";
  switch (problem.what) {
    case What::kUnreachable:
      finding.message = absl::StrFormat(
          "%s would %s %s, which is %s", api, verb, operand.name,
          operand.address == 0 ? "null" : "host memory that the device cannot reach");
      finding.hints = {UnreachableHint(problem)};
      break;
    case What::kScalarOnDevice:
      finding.message = absl::StrFormat("%s would %s %s on the host, but it is in device memory",
                                        api, verb, operand.name);
      finding.hints = {"pass the address of a host variable, or set the pointer mode to device."};
      break;
    case What::kMisaligned:
      finding.message = absl::StrFormat("%s would %s %s, whose address is not a multiple of %d",
                                        api, verb, operand.name, operand.element.part_bytes());
      finding.hints = {"an offset in elements may have been added to a pointer to bytes."};
      break;
    case What::kOverlap:
      finding.message = absl::StrFormat("%s would write %s, which overlaps %s", api, operand.name,
                                        problem.other.name);
      finding.details.push_back({"overlaps", DescribeOperand(problem.other)});
      finding.hints = {"the result would depend on timing. Give each output memory of its own."};
      break;
    case What::kFreedWorkspace:
      finding.message = absl::StrFormat("%s may use its handle's workspace, which was freed", api);
      finding.hints = {"keep the workspace until the handle is destroyed or given another."};
      break;
    case What::kOutOfRange:
      break;
  }
}

}  // namespace

Kind KindOf(const Problem& problem) {
  switch (problem.what) {
    case What::kOutOfRange:
      return KindOf(problem.verdict, DirectionOf(problem.operand));
    case What::kUnreachable:
      return Kind::kWildPointer;
    case What::kMisaligned:
      return Kind::kMisaligned;
    case What::kFreedWorkspace:
      return Kind::kUseAfterFree;
    case What::kScalarOnDevice:
    case What::kOverlap:
      break;
  }
  return Kind::kInvalidArgument;
}

uint64_t OverrunOf(const Problem& problem) {
  const Operand& operand = problem.operand;
  const Extent extent = ExtentOf(operand);
  return OverrunOf(problem.verdict, extent.begin, extent.bytes);
}

Severity SeverityOf(const Problem& problem) {
  const bool doubtful = problem.what == What::kFreedWorkspace || DependsOnDeviceScalar(problem);
  return doubtful ? Severity::kWarning : Severity::kError;
}

Finding Describe(const Problem& problem, const Arguments& arguments, StackId stack) {
  const Operand& operand = problem.operand;
  const Allocation& allocation = problem.verdict.allocation;
  const std::string& api = arguments.signature->api();
  const Extent extent = ExtentOf(operand);
  std::vector<Detail> rows = {{"call", DescribeCall(arguments)},
                              {"operand", DescribeOperand(operand)}};
  if (CUdevice device = 0; CUDAGUARD_DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS) {
    absl::StrAppend(&rows.front().text, " on device ", device);
  }

  Finding finding;
  if (problem.what == What::kOutOfRange) {
    finding = DescribeRange(problem.verdict, DirectionOf(operand), extent.begin, extent.bytes, api,
                            operand.name, stack);
    rows.push_back({"needs", DescribeExtent(operand)});
    ExplainOverrun(operand, allocation, finding);
  } else {
    finding = {.kind = KindOf(problem),
               .stack = Symbolize(stack).stack,
               .thread = ThreadId(),
               .api = api,
               .operand = operand.name,
               .access = AccessInfo{extent.begin, extent.bytes}};
    if (problem.verdict.status != RangeStatus::kUnknown) {
      finding.allocation = Describe(allocation);
      finding.access->offset = static_cast<int64_t>(extent.begin - allocation.address);
    }
    Word(problem, finding);
  }
  finding.severity = SeverityOf(problem);
  finding.details.insert(finding.details.begin(), rows.begin(), rows.end());
  if (DependsOnDeviceScalar(problem)) {
    finding.details.push_back(
        {"unless", "its scalar factor, which is on the device, is 0; so the call goes ahead"});
  }
  return finding;
}

}  // namespace cudaguard::blas
