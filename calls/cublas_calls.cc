#include "calls/cublas_calls.h"

#include <memory>

#include "absl/strings/str_format.h"
#include "allocator/allocator.h"
#include "base/coverage.h"
#include "base/thread_id.h"
#include "blas/checks/call_check.h"
#include "instrument/device/kernel_layout.h"
#include "kernels/mailboxes.h"
#include "kernels/unwritten_memory.h"
#include "report/reporter.h"
#include "report/trace.h"
#include "shadow/shadow_table.h"
#include "stacks/stack_depot.h"
#include "timeline/captures.h"
#include "timeline/library_call.h"

namespace cudaguard {
namespace {

using P = blas::Parameter;

struct CublasCall : LibraryCall {
  CublasCall(const blas::Library& cublas, const blas::Arguments& arguments, StackId caller)
      : check(cublas, arguments, caller, MakeReadablePast) {
    api = arguments.signature->api().c_str();
    library = cublas.name.c_str();
    stack = caller;
    uses = check.TakeUses();
    operands_valid = check.judgement() == blas::Judgement::kVerified;
    touches_only_uses = operands_valid && !check.follows_pointers();
  }

  void Describe(Finding& finding) const override { check.DescribeForFault(finding); }

  blas::CallCheck check;
};

void CheckInputsAreWritten(const CublasCall& call) {
  for (const Use& use : call.uses) {
    const Unwritten unwritten = Shadow().UnwrittenOf(use.place);
    if ((use.traits & instrument::kComputes) == 0 || unwritten.empty() || unwritten.bitmap != 0)
      continue;
    const std::optional<uint64_t> byte = CommonByte(
        use.certain, {use.place.begin + unwritten.begin, unwritten.end - unwritten.begin});
    if (!byte) continue;
    // A kernel's stray write may be waiting to be heard of.
    CollectKernelFindings();
    if (MayHaveUnseenWriter()) return;
    Report({Kind::kUninitializedRead, call.stack, static_cast<uint64_t>(&use - call.uses.data())},
           [&] {
             Finding finding{
                 .kind = Kind::kUninitializedRead,
                 .message =
                     absl::StrFormat("%s would compute with a part of %s that nothing has written",
                                     call.api, use.name),
                 .stack = Symbolize(call.stack).stack,
                 .thread = ThreadId(),
                 .api = call.api,
                 .operand = use.name,
                 .access = AccessInfo{*byte, 1, static_cast<int64_t>(*byte - use.place.begin)}};
             call.Describe(finding);
             finding.arguments.clear();
             if (const auto allocation = Shadow().Find(use.address))
               finding.allocation = Describe(*allocation);
             const uint64_t size = use.place.end - use.place.begin,
                            ratio = size / std::max<uint64_t>(unwritten.begin, 1);
             DescribeUnwritten(size, unwritten, ratio <= sizeof(double) ? ratio : 0, finding);
             if (use.direction == Direction::kWrite)
               finding.hints.emplace_back("beta is not 0, so the output's old contents are read.");
             return finding;
           });
  }
}

bool IsOursToCheck(const blas::Arguments& arguments) {
  const bool lacks_handle = arguments.Has(P::handle) && arguments[P::handle] == 0;
  const bool has_operands = !arguments.signature->rules().empty() || arguments.Has(P::computeDesc);
  return !lacks_handle && has_operands && LibraryCallScope::Current() == nullptr;
}

}  // namespace

bool CallCublas(const blas::Library& library, const blas::Arguments& arguments,
                absl::FunctionRef<void()> forward) {
  if (!IsOursToCheck(arguments)) {
    forward();
    return true;
  }
  const StackId stack = CaptureStack();
  if (PassesThroughNvidiaLibrary(stack)) {
    ++GapCounter(Gap::kCublasNested);
    forward();
    return true;
  }
  const auto call = std::make_shared<const CublasCall>(library, arguments, stack);
  if (call->check.judgement() == blas::Judgement::kRefused) return false;
  if (call->operands_valid) CountCheckedCublasCall();
  if (call->operands_valid && !AnyCaptureInProgress()) CheckInputsAreWritten(*call);
  NoteWrites(call->uses);
  const LibraryCallScope scope(call);
  const TracedCall span(call->api);
  forward();
  return true;
}

}  // namespace cudaguard
