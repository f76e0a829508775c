#include "calls/copies.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/thread_id.h"
#include "calls/graphs.h"
#include "calls/peer_copies.h"
#include "calls/races/pinned_sources.h"
#include "calls/races/stream_races.h"
#include "calls/stream_ordered.h"
#include "calls/synchronization.h"
#include "instrument/device/kernel_layout.h"
#include "kernels/unwritten_memory.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"
#include "timeline/captures.h"
#include "timeline/streams.h"

namespace cudaguard {
namespace {

std::optional<std::string> HintFor(const CopyOperand& operand, const Allocation& allocation) {
  if (!allocation.Holds(operand.address, 1)) return std::nullopt;
  const uint64_t room = allocation.end() - operand.address;
  const uint64_t width = operand.width * operand.element_size;
  if (operand.depth > 1) return std::nullopt;
  if (operand.height > 1) {
    if (operand.pitch == 0 || width > room) return std::nullopt;
    return absl::StrFormat(
        "with a pitch of %d, %s holds %d rows, not %d. The width is in bytes and the height in "
        "rows.",
        operand.pitch, operand.name(), (room - width) / operand.pitch + 1, operand.height);
  }
  if (width % room != 0 || width / room > 16) return std::nullopt;
  return absl::StrFormat(
      "the size is exactly %d times what %s holds; an element size may have been "
      "applied twice here, or left out of the allocation.",
      width / room, operand.name());
}

Outcome ReportRange(const char* api, const CopyOperand& operand, const RangeVerdict& verdict) {
  const StackId stack = CaptureStack();
  return Report(
      {KindOf(verdict, operand.direction), stack, static_cast<uint64_t>(operand.direction),
       OverrunOf(verdict, operand.address, ExtentBytes(operand))},
      [&] {
        Finding finding =
            DescribeRange(verdict, operand.direction, operand.address, ExtentBytes(operand),
                          Symbolize(stack).ApiOr(api), operand.name(), stack);
        finding.details.insert(
            finding.details.begin(),
            {{"operand", absl::StrFormat("%s = %#x", operand.name(), operand.address)},
             {"needs", ExtentArithmetic(operand)}});
        if (verdict.status != RangeStatus::kOverrun) return finding;
        if (const auto hint = HintFor(operand, verdict.allocation)) finding.hints.push_back(*hint);
        return finding;
      });
}

// Only once the driver has refused the call: an address that we do not track proves nothing.
void ExplainRefusal(const char* api, std::span<const CopyOperand> operands) {
  for (const CopyOperand& operand : operands) {
    const uint64_t bytes = ExtentBytes(operand);
    const bool is_null = operand.address < kNullPageBytes && bytes != 0;
    if ((!operand.must_be_device && !is_null) ||
        CheckRange(operand.address, bytes).status != RangeStatus::kUnknown ||
        !IsUnreachableFromDevice(operand.address))
      continue;
    const StackId stack = CaptureStack();
    Report({Kind::kWildPointer, stack, static_cast<uint64_t>(operand.direction)}, [&] {
      const std::string name = Symbolize(stack).ApiOr(api);
      return Finding{.kind = Kind::kWildPointer,
                     .message = absl::StrFormat("%s was given %s = %#x, which is %s", name,
                                                operand.name(), operand.address,
                                                is_null ? "a null pointer" : "not device memory"),
                     .stack = Symbolize(stack).stack,
                     .thread = ThreadId(),
                     .api = name,
                     .operand = operand.name(),
                     .access = AccessInfo{operand.address, bytes, 0}};
    });
  }
}

// A synchronous copy returns only once it is done if it writes host memory.
bool WritesHostMemory(std::span<const CopyOperand> operands, const CheckedOperands& tracked) {
  const auto written = std::ranges::find(operands, Direction::kWrite, &CopyOperand::direction);
  if (written == operands.end() || written->must_be_device || ExtentBytes(*written) == 0)
    return false;
  return std::ranges::none_of(tracked, [](const CheckedOperand& checked) {
    const MemoryKind kind = checked.allocation.kind;
    return checked.operand.direction == Direction::kWrite && kind != MemoryKind::kPinned &&
           kind != MemoryKind::kRegistered;
  });
}

// Whether the host can tell, once the call returns or from its memory, that the stream has got this
// far.
bool Signals(const CopyCall& call, const Work& copy) {
  constexpr uint64_t kLargestFlag = 8;
  bool has_source = false, is_on_device = true;
  for (const Use& use : copy.uses) {
    const bool is_pageable = !use.place.tracked();
    if (use.direction == Direction::kWrite &&
        (is_pageable || (use.place.host_can_touch() && use.bytes <= kLargestFlag)))
      return true;
    has_source |= use.direction == Direction::kRead;
    is_on_device &= !is_pageable && !use.place.host_can_touch();
  }
  // Between device memory, even a plain copy or memset returns at once.
  return !call.asynchronous &&
         (!is_on_device || copy.uses.size() > 2 || (has_source && copy.uses.size() == 1));
}

void Follow(Work& copy, const CopyCall& call) {
  NoteWrites(copy.uses);
  const StreamHandle stream(call.stream);
  const bool is_pinned = call.asynchronous && std::ranges::any_of(copy.uses, [](const Use& use) {
                           return use.place.is_on_host();
                         });
  const bool checks_order = FollowsStreamRaces(stream);
  if (is_pinned || checks_order || AnyStreamOrderedMemory()) copy.stack = CaptureStack();
  if (is_pinned) NotePinnedCopy(copy, stream);
  NoteDeviceMayWrite(copy, stream);
  if (checks_order) CheckCopyOrder(copy, stream);
}

}  // namespace

Work WorkOf(const CopyCall& call, std::span<const CopyOperand> operands) {
  Work work{.api = call.api, .stream = call.stream, .thread = ThreadId()};
  for (const CopyOperand& operand : operands) {
    work.uses.push_back({.address = operand.address,
                         .bytes = ExtentBytes(operand),
                         .name = operand.name(),
                         .direction = operand.direction,
                         .traits = operand.direction == Direction::kRead ? instrument::kPlainRead
                                                                         : instrument::kPlainWrite,
                         // Of several slices, the first.
                         .certain = {operand.address, operand.width * operand.element_size,
                                     operand.depth != 0 ? operand.height : 0, operand.pitch}});
  }
  Shadow().Locate(work.uses);
  return work;
}

std::optional<CheckedOperands> CheckOperands(const char* api,
                                             std::span<const CopyOperand> operands) {
  CheckedOperands tracked;
  bool refused = false;
  for (const CopyOperand& operand : operands) {
    const RangeVerdict verdict = CheckRange(operand.address, ExtentBytes(operand));
    if (verdict.status == RangeStatus::kOverrun || verdict.status == RangeStatus::kFreed) {
      refused |= ReportRange(api, operand, verdict) == Outcome::kReported;
    } else if (verdict.allocation.size != 0) {
      tracked.push_back({operand, verdict.allocation});
    }
  }
  return refused ? std::nullopt : std::optional(tracked);
}

CUresult Copy(const CopyCall& call, std::span<const CopyOperand> operands,
              absl::FunctionRef<CUresult(const CheckedOperands&)> forward) {
  if (HasFaulted()) return forward({});
  const std::optional<CheckedOperands> tracked = CheckOperands(call.api, operands);
  if (!tracked) return CUDA_ERROR_INVALID_VALUE;
  const bool captured = IsCapturing(call.stream);
  Work copy = WorkOf(call, operands);
  if (!captured) Follow(copy, call);
  const bool waits = !call.asynchronous && !captured && WritesHostMemory(operands, *tracked);
  const CUresult result = waits ? Await(PendingWork(call.stream), [&] { return forward(*tracked); })
                                : forward(*tracked);
  if (result == CUDA_ERROR_INVALID_VALUE) {
    ExplainRefusal(call.api, operands);
    AdviseOnPeerCopies(*tracked);
  }
  if (result != CUDA_SUCCESS || waits) return result;
  if (captured) {
    AddCapturedNode(call.stream, CopyNode(*tracked));
  } else if (Signals(call, copy)) {
    IssueSignal(call.stream);
  } else {
    const StreamHandle stream(call.stream);
    const StreamPoint point = stream.state->Part<Timeline>().Issue(stream);
    NoteStreamOrderedUses(copy, *stream.state, point);
  }
  return result;
}

}  // namespace cudaguard
