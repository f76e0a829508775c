#include "shim/cublas_hooks.h"

#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/match.h"
#include "base/coverage.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "base/survive.h"
#include "blas/checks/find_library.h"
#include "blas/checks/workspaces.h"
#include "calls/cublas_calls.h"
#include "shim/cublas_thunks.h"
#include "shim/roomy_stack.h"

namespace cudaguard {
namespace {

using blas::Arguments;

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

void CheckAndForward(const Binding& binding, const Arguments& arguments, RawCall& raw) {
  const blas::Signature& signature = binding.signature;
  bool is_forwarded = false, is_allowed = true;
  const auto forward = [&] {
    is_forwarded = true;
    raw.Forward(binding.real, arguments.words, signature.ReturnsFloatingPoint());
  };
  Survives([&] { is_allowed = CallCublas(binding.library, arguments, forward); });
  if (is_allowed && !is_forwarded) forward();
  if (is_allowed) return;
  const bool legacy = signature.symbol().form == blas::Form::kLegacy;
  legacy_call_refused |= legacy;
  raw.result = legacy ? 0 : CUBLAS_STATUS_INVALID_VALUE;
  raw.floats = {};
}

void Handle(const void* context, RawCall& raw) {
  const auto& binding = *static_cast<const Binding*>(context);
  Arguments arguments{.signature = &binding.signature, .legacy_alpha = raw.floats.data()};
  const size_t count = binding.signature.words().size();
  for (size_t i = 0; i < count; ++i) arguments.words[i] = raw.Word(i);
  RunOnRoomyStack([&] {
    CheckAndForward(binding, arguments, raw);
    if (static_cast<int>(raw.result) != CUBLAS_STATUS_SUCCESS) return;
    Survives([&] { TrackWorkspace(arguments); });
  });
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
