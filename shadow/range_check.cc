#include "shadow/range_check.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/driver/driver.h"
#include "base/readable.h"
#include "base/thread_id.h"
#include "report/text.h"
#include "shadow/shadow_table.h"

namespace cudaguard {

RangeVerdict CheckRange(uint64_t address, uint64_t bytes) {
  if (bytes == 0) return {.status = RangeStatus::kInside};
  std::optional<Allocation> found = Shadow().Find(address);
  if (!found) return {};
  if (found->kind == MemoryKind::kPoolBlock && (found->freed() || !found->Holds(address, bytes))) {
    // A pool's owner may clear or copy it whole.
    const std::optional<Allocation> pool = Shadow().FindOuter(address);
    if (pool && pool->address == address && pool->size == bytes && found->size != bytes) {
      found = pool;
    }
  }
  if (found->freed()) return {RangeStatus::kFreed, *found};
  if (found->Holds(address, bytes)) return {RangeStatus::kInside, *found};
  if (found->kind == MemoryKind::kRegistered) return {};
  return {RangeStatus::kOverrun, *found};
}

uint64_t OverrunOf(const RangeVerdict& verdict, uint64_t address, uint64_t bytes) {
  if (verdict.status != RangeStatus::kOverrun) return 0;
  const Allocation& allocation = verdict.allocation;
  const uint64_t end = address + std::min(bytes, UINT64_MAX - address);
  return std::max(allocation.address - std::min(allocation.address, address),
                  end - std::min(end, allocation.end()));
}

bool IsUnreachableFromDevice(uint64_t address) {
  if (address < kNullPageBytes) return true;
  CUdevice device = 0;
  unsigned type = 0;
  return CUDAGUARD_DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS &&
         DeviceAttribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device) == 0 &&
         CUDAGUARD_DRIVER(cuPointerGetAttribute)(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                                 address) == CUDA_ERROR_INVALID_VALUE &&
         // Device memory that we do not track is reserved in the process, but never readable.
         IsReadable(reinterpret_cast<void*>(address), 1).value_or(false);
}

Kind KindOf(const RangeVerdict& verdict, Direction direction) {
  if (verdict.status == RangeStatus::kFreed) return Kind::kUseAfterFree;
  return direction == Direction::kRead ? Kind::kOutOfBoundsRead : Kind::kOutOfBoundsWrite;
}

Finding DescribeRange(const RangeVerdict& verdict, Direction direction, uint64_t address,
                      uint64_t bytes, const std::string& api, const std::string& operand,
                      StackId stack) {
  const Allocation& allocation = verdict.allocation;
  const auto offset = static_cast<int64_t>(address - allocation.address);
  const char* verb = direction == Direction::kRead ? "read" : "write";
  Finding finding{.kind = KindOf(verdict, direction),
                  .stack = Symbolize(stack).stack,
                  .thread = ThreadId(),
                  .api = api,
                  .operand = operand,
                  .access = AccessInfo{address, bytes, offset},
                  .allocation = Describe(allocation)};
  if (verdict.status == RangeStatus::kFreed) {
    finding.message =
        absl::StrFormat("%s would %s %s, whose allocation was freed", api, verb, operand);
  } else if (offset < 0) {
    finding.message = absl::StrFormat("%s would %s %s before the start of %s's allocation", api,
                                      verb, Counted(-offset, "byte"), operand);
  } else if (address > allocation.end()) {
    finding.message =
        absl::StrFormat("%s would %s %s, which starts %s past the end of its allocation", api, verb,
                        operand, Counted(address - allocation.end(), "byte"));
  } else {
    const uint64_t room = allocation.end() - address;
    finding.message = absl::StrFormat("%s would %s %s past the end of %s's allocation", api, verb,
                                      Counted(bytes - room, "byte"), operand);
    finding.details = {
        {"has", absl::StrFormat("allocation size - offset of %s = %d - %d = %d bytes", operand,
                                allocation.size, offset, room)},
        {"overrun", absl::StrFormat("%d - %d = %d bytes", bytes, room, bytes - room)}};
  }
  return finding;
}

}  // namespace cudaguard
