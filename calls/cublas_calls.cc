#include "calls/cublas_calls.h"

#include <memory>

#include "allocator/allocator.h"
#include "base/coverage.h"
#include "blas/checks/call_check.h"
#include "report/trace.h"
#include "stacks/stack_depot.h"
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
  }

  void Describe(Finding& finding) const override { check.DescribeForFault(finding); }

  blas::CallCheck check;
};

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
  const LibraryCallScope scope(call);
  const TracedCall span(call->api);
  forward();
  return true;
}

}  // namespace cudaguard
