#include "shim/cublas_hooks.h"

#include <algorithm>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "allocator/allocator.h"
#include "base/coverage.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "blas/call_operands.h"
#include "blas/checks/check.h"
#include "blas/checks/cublas_faults.h"
#include "blas/checks/find_library.h"
#include "blas/checks/workspaces.h"
#include "blas/known_defects.h"
#include "blas/lt_operands.h"
#include "report/trace.h"
#include "shim/cublas_thunks.h"
#include "timeline/library_call.h"

namespace cudaguard {
namespace {

using blas::Arguments;
using blas::Judgement;
using blas::Operand;
using blas::Operands;
using P = blas::Parameter;

// One symbol of one loaded library.
struct Binding {
  blas::Signature signature;
  blas::Library library;
  void* real;
  void* thunk = nullptr;
};

struct Bindings {
  Mutex mutex{LockRank::kLeaf};
  std::map<std::pair<const blas::Symbol*, void*>, Binding> by_function;
};

// A legacy call returns no status; cublasGetError has to tell that we refused it.
thread_local bool legacy_call_refused = false;

bool ScalarsOnDevice(const Binding& binding, const Arguments& arguments) {
  cublasPointerMode_t mode = CUBLAS_POINTER_MODE_HOST;
  if (arguments.Has(P::handle) && binding.library.get_pointer_mode != nullptr) {
    binding.library.get_pointer_mode(arguments.As<cublasHandle_t>(P::handle), &mode);
  }
  return mode == CUBLAS_POINTER_MODE_DEVICE;
}

CUstream StreamOf(const Binding& binding, const Arguments& arguments) {
  auto stream = arguments.As<CUstream>(P::stream);
  if (arguments.Has(P::handle) && binding.library.get_stream != nullptr) {
    binding.library.get_stream(arguments.As<cublasHandle_t>(P::handle), &stream);
  }
  return stream != nullptr ? stream : CU_STREAM_LEGACY;
}

void PadForDefect(const blas::KnownDefect& defect, const Operands& operands) {
  for (const Operand& operand : operands) {
    if (defect.padding == 0 || operand.Is(blas::kOnHost)) continue;
    MakeReadablePast(operand.address, defect.padding);
  }
}

Judgement PassOnInvalidCall() {
  ++GapCounter(Gap::kCublasInvalidArguments);
  return Judgement::kUnverified;
}

Judgement JudgeUngrouped(const Binding& binding, const Arguments& arguments, StackId stack,
                         KeptCall& kept) {
  const bool on_device = ScalarsOnDevice(binding, arguments);
  const std::optional<Operands> operands = binding.signature.symbol().form == blas::Form::kLt
                                               ? LtOperandsOf(arguments, binding.library)
                                               : OperandsOf(arguments, on_device);
  if (!operands) return PassOnInvalidCall();
  kept.defect = FindKnownDefect(binding.library.version, *operands,
                                [] { return ComputeCapabilityOf(CurrentDevice()); });
  if (kept.defect != nullptr) PadForDefect(*kept.defect, *operands);
  const Judgement judgement =
      CheckOperands(arguments, *operands, stack, [&] { return StreamOf(binding, arguments); });
  if (judgement == Judgement::kVerified) kept.scalars = CopyScalars(*operands, on_device);
  return judgement;
}

Judgement Judge(const Binding& binding, const Arguments& arguments, StackId stack,
                KeptCall& kept) try {
  Judgement judgement = CheckWorkspace(arguments, stack);
  if (!arguments.Has(P::group_count)) {
    return std::max(judgement, JudgeUngrouped(binding, arguments, stack, kept));
  }
  const std::optional<std::vector<Arguments>> groups = SplitGroups(arguments);
  if (!groups) return PassOnInvalidCall();
  for (const Arguments& group : *groups) {
    judgement = std::max(judgement, JudgeUngrouped(binding, group, stack, kept));
  }
  return judgement;
} catch (const std::exception&) {
  return Judgement::kUnverified;  // Out of host memory.
}

void CheckAndForward(const Binding& binding, const Arguments& arguments, RawCall& raw) {
  const blas::Signature& signature = binding.signature;
  const auto forward = [&] {
    raw.Forward(binding.real, arguments.words, signature.ReturnsFloatingPoint());
  };
  const bool lacks_handle = arguments.Has(P::handle) && arguments[P::handle] == 0;
  const bool has_operands = !signature.rules().empty() || arguments.Has(P::computeDesc);
  if (lacks_handle || !has_operands || LibraryCallScope::Current() != nullptr) return forward();

  LibraryCall call{.api = signature.api().c_str(),
                   .library = binding.library.name.c_str(),
                   .stack = CaptureStack()};
  if (PassesThroughNvidiaLibrary(call.stack)) {
    ++GapCounter(Gap::kCublasNested);
    return forward();
  }
  KeptCall kept{arguments.words};
  const Judgement judgement = Judge(binding, arguments, call.stack, kept);
  if (judgement == Judgement::kRefused) {
    const bool legacy = signature.symbol().form == blas::Form::kLegacy;
    legacy_call_refused |= legacy;
    raw.result = legacy ? 0 : CUBLAS_STATUS_INVALID_VALUE;
    raw.floats = {};
    return;
  }
  call.operands_valid = judgement == Judgement::kVerified;
  Keep(signature, kept, call);
  const LibraryCallScope scope(call);
  const TracedCall span(call.api);
  forward();
}

void Handle(const void* context, RawCall& raw) {
  const auto& binding = *static_cast<const Binding*>(context);
  Arguments arguments{.signature = &binding.signature, .legacy_alpha = raw.floats.data()};
  const size_t count = binding.signature.words().size();
  for (size_t i = 0; i < count; ++i) arguments.words[i] = raw.Word(i);
  CheckAndForward(binding, arguments, raw);
  if (static_cast<int>(raw.result) == CUBLAS_STATUS_SUCCESS) TrackWorkspace(arguments);
}

void HandleGetError(const void* context, RawCall& raw) {
  Handle(context, raw);
  if (std::exchange(legacy_call_refused, false)) raw.result = CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

void* WrapCublas(absl::string_view name, void* real) {
  if (!absl::StartsWith(name, "cublas")) return nullptr;
  std::optional<blas::Signature> signature = blas::Signature::Find(name);
  if (!signature) return nullptr;
  // The loader is called outside our lock, since we may be called inside its own.
  Binding made{*std::move(signature), blas::LibraryOf(real), real};
  auto& bindings = Immortal<Bindings>();
  const std::lock_guard lock(bindings.mutex);
  const std::pair key(&made.signature.symbol(), real);
  Binding& binding = bindings.by_function.try_emplace(key, std::move(made)).first->second;
  if (binding.thunk == nullptr) {
    binding.thunk = NewThunk(name == "cublasGetError" ? HandleGetError : Handle, &binding);
  }
  if (binding.thunk != nullptr) return binding.thunk;
  ++GapCounter(Gap::kCublasTooManyLibraries);
  return real;
}

}  // namespace cudaguard
