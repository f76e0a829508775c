#include "calls/peer_copies.h"

#include <algorithm>
#include <atomic>
#include <optional>

#include "base/driver/context_state.h"
#include "base/driver/driver.h"
#include "calls/peer_access.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"

namespace cudaguard {

bool NeedsPeerCopy(std::span<const CheckedOperand> operands) {
  if (operands.size() != 2 || operands[0].allocation.device == operands[1].allocation.device)
    return false;
  bool out_of_reach = false;
  for (const CheckedOperand& checked : operands) {
    const std::optional<Allocation> outer = Shadow().FindOuter(checked.operand.address);
    if (!outer || outer->kind != MemoryKind::kDevice) return false;
    out_of_reach |=
        std::ranges::count(ContextsThatReach(*outer), ContextState::Current()->handle()) == 0;
  }
  return out_of_reach && std::ranges::any_of(operands, [](const CheckedOperand& checked) {
           return checked.allocation.tier != Tier::kNative;
         });
}

void AdviseOnPeerCopies(std::span<const CheckedOperand> operands) {
  static std::atomic<bool> advised = false;
  for (size_t read = 0; read + 1 < operands.size(); ++read) {
    if (operands[read].operand.direction == Direction::kRead &&
        NeedsPeerCopy(operands.subspan(read, 2)) && !advised.exchange(true)) {
      Notice(
          "the driver may refuse a batched copy or a copy node between guarded memory on two "
          "devices; enable peer access or run with allocator=native");
    }
  }
}

CUresult CopyBetweenPeers(const CheckedOperands& operands, CUstream stream) {
  const auto& [from, source] = operands[0];
  const auto& [to, destination] = operands[1];
  if (from.height == 1 && from.depth == 1) {
    return CUDAGUARD_DRIVER(cuMemcpyPeerAsync)(to.address, destination.context, from.address,
                                               source.context, from.width, stream);
  }
  const CUDA_MEMCPY3D_PEER copy{.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                .srcDevice = from.address,
                                .srcContext = source.context,
                                .srcPitch = from.pitch,
                                .srcHeight = from.rows_per_slice,
                                .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                                .dstDevice = to.address,
                                .dstContext = destination.context,
                                .dstPitch = to.pitch,
                                .dstHeight = to.rows_per_slice,
                                .WidthInBytes = from.width,
                                .Height = from.height,
                                .Depth = from.depth};
  return CUDAGUARD_DRIVER(cuMemcpy3DPeerAsync)(&copy, stream);
}

}  // namespace cudaguard
