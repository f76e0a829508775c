#include "calls/textures.h"

#include <optional>

#include "absl/strings/str_format.h"
#include "calls/copies.h"
#include "report/reporter.h"
#include "report/text.h"

namespace cudaguard {
namespace {

std::optional<CopyOperand> RangeOf(const CUDA_RESOURCE_DESC& resource) {
  if (resource.resType == CU_RESOURCE_TYPE_LINEAR) {
    return CopyOperand{.address = resource.res.linear.devPtr,
                       .width = resource.res.linear.sizeInBytes};
  }
  if (resource.resType != CU_RESOURCE_TYPE_PITCH2D) return std::nullopt;
  // A channel has at least one byte, which is enough to find a row too many.
  const auto& image = resource.res.pitch2D;
  return CopyOperand{.address = image.devPtr,
                     .width = image.width,
                     .element_size = image.numChannels,
                     .height = image.height,
                     .pitch = image.pitchInBytes};
}

void WarnOfExcess(const char* api, const CopyOperand& range, const RangeVerdict& verdict) {
  const StackId stack = CaptureStack();
  // The detail keeps it apart from an error of the same call.
  Report({Kind::kOutOfBoundsRead, stack, 1}, [&] {
    const uint64_t bytes = ExtentBytes(range);
    Finding finding = DescribeRange(verdict, Direction::kRead, range.address, bytes,
                                    Symbolize(stack).ApiOr(api), range.name(), stack);
    const uint64_t excess = bytes - (verdict.allocation.end() - range.address);
    finding.severity = Severity::kWarning;
    finding.message = absl::StrFormat("%s makes a texture that ends %s past its allocation",
                                      finding.api, Counted(excess, "byte"));
    finding.details.insert(finding.details.begin(), {"covers", ExtentArithmetic(range)});
    finding.hints.emplace_back("this does no harm unless a kernel fetches from the excess.");
    return finding;
  });
}

}  // namespace

bool CheckTexture(const char* api, const CUDA_RESOURCE_DESC& resource) {
  const std::optional<CopyOperand> range = RangeOf(resource);
  if (!range) return true;
  const RangeVerdict verdict = CheckRange(range->address, ExtentBytes(*range));
  // Making a texture reads nothing, and programs that work declare more than they fetch.
  if (verdict.status == RangeStatus::kOverrun && verdict.allocation.Holds(range->address, 1)) {
    WarnOfExcess(api, *range, verdict);
    return true;
  }
  return CheckOperands(api, {&*range, 1}).has_value();
}

}  // namespace cudaguard
