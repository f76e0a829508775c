#include "cupti/launch_tracer.h"

#include <cupti.h>
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/coverage.h"
#include "base/elf_file.h"
#include "base/immortal.h"
#include "base/loader.h"
#include "base/mutex.h"
#include "cupti/function.h"
#include "cupti/kernel_times.h"
#include "cupti/search_path.h"

namespace cudaguard {
namespace {

struct Tracer {
  Mutex mutex{LockRank::kCupti};
  void* library = nullptr;
  CUpti_SubscriberHandle subscriber = nullptr;
  bool wanted_by_program = false;
  LaunchListener listener{};
};

constexpr CUpti_CallbackId kLaunchCalls[] = {
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz};

CUstream Resolve(CUstream stream, const CUpti_CallbackData& data) {
  if (stream != nullptr) return stream;
  return absl::EndsWith(data.functionName, "_ptsz") ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

template <typename Parameters>
LaunchCall DecodePlain(const char* api, const CUpti_CallbackData& data) {
  const auto& call = *static_cast<const Parameters*>(data.functionParams);
  LaunchCall decoded{api,
                     call.f,
                     {{call.gridDimX, call.gridDimY, call.gridDimZ},
                      {call.blockDimX, call.blockDimY, call.blockDimZ},
                      call.sharedMemBytes},
                     Resolve(call.hStream, data),
                     call.kernelParams};
  if constexpr (requires { call.extra; }) decoded.extra = call.extra;
  return decoded;
}

// The per-thread forms have the same parameters as the plain ones.
LaunchCall Decode(const CUpti_CallbackData& data) {
  if (absl::StartsWith(data.functionName, "cuLaunchKernelEx")) {
    const auto& call = *static_cast<const cuLaunchKernelEx_params*>(data.functionParams);
    return DecodeLaunch("cuLaunchKernelEx", *call.config, Resolve(call.config->hStream, data),
                        call.f, call.kernelParams, call.extra);
  }
  if (absl::StartsWith(data.functionName, "cuLaunchKernel")) {
    return DecodePlain<cuLaunchKernel_params>("cuLaunchKernel", data);
  }
  return DecodePlain<cuLaunchCooperativeKernel_params>("cuLaunchCooperativeKernel", data);
}

void CUPTIAPI OnLaunch(void* tracer, CUpti_CallbackDomain /*domain*/, CUpti_CallbackId /*id*/,
                       const void* callback_data) {
  if (InsideHook::Active()) return;
  const InsideHook inside;
  const auto& data = *static_cast<const CUpti_CallbackData*>(callback_data);
  const LaunchListener& listener = static_cast<Tracer*>(tracer)->listener;
  if (data.callbackSite == CUPTI_API_ENTER) {
    listener.before(Decode(data));
  } else {
    listener.after(*static_cast<const CUresult*>(data.functionReturnValue));
  }
}

void* OpenCupti() {
  const auto open_any = [](int flags) -> void* {
    for (const std::string& path : CuptiCandidates()) {
      if (void* library = dlopen(path.c_str(), RTLD_LAZY | flags)) return library;
    }
    return nullptr;
  };
  if (void* loaded = open_any(RTLD_NOLOAD)) return loaded;
  // A framework imported later brings its own version, and would be given ours instead.
  return RealDlsym(RTLD_DEFAULT, "Py_IsInitialized") == nullptr ? open_any(RTLD_LOCAL) : nullptr;
}

// We cannot see such a copy ask for the one subscription that there is, so we leave it free.
bool HasStaticCupti() {
  constexpr uint64_t kLeastCodeOfCupti = 1 << 20;
  const std::string own = ModulePathOf(reinterpret_cast<void*>(&HasStaticCupti));
  return std::ranges::any_of(LoadedModules(kLeastCodeOfCupti), [&](const std::string& path) {
    if (path == own || IsNvidiaLibrary(path) || LibraryName(path) == "cupti") return false;
    return ElfFile::Open(path).Holds(".rodata", "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS");
  });
}

void NoteNoCupti() { ++GapCounter(Gap::kNoCupti); }

}  // namespace

LaunchCall DecodeLaunch(const char* api, const CUlaunchConfig& config, CUstream stream,
                        CUfunction function, void** parameters, void** extra) {
  LaunchCall call{api,
                  function,
                  {{config.gridDimX, config.gridDimY, config.gridDimZ},
                   {config.blockDimX, config.blockDimY, config.blockDimZ},
                   config.sharedMemBytes},
                  stream,
                  parameters,
                  extra};
  for (const CUlaunchAttribute& attribute :
       std::span(config.attrs, config.attrs != nullptr ? config.numAttrs : 0)) {
    call.records_event |= attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
                          attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT;
    call.is_device_updatable |= attribute.id == CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE &&
                                attribute.value.deviceUpdatableKernelNode.deviceUpdatable != 0;
    call.may_overlap |= attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT ||
                        attribute.id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT ||
                        (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                         attribute.value.programmaticStreamSerializationAllowed != 0);
  }
  return call;
}

void StartCupti(LaunchListener listener) {
  auto& tracer = Immortal<Tracer>();
  // Profilers and debuggers attach through this variable.
  void* library = std::getenv("CUDA_INJECTION64_PATH") == nullptr ? OpenCupti() : nullptr;
  if (library != nullptr && HasStaticCupti()) library = nullptr;
  dlerror();
  const std::lock_guard lock(tracer.mutex);
  tracer.library = library;
  tracer.listener = listener;
  if (library == nullptr || tracer.wanted_by_program ||
      CUDAGUARD_CUPTI(library, cuptiSubscribe)(&tracer.subscriber, OnLaunch, &tracer) !=
          CUPTI_SUCCESS) {
    tracer.subscriber = nullptr;
    NoteNoCupti();
    return;
  }
  for (const CUpti_CallbackId id : kLaunchCalls) {
    CUDAGUARD_CUPTI(library, cuptiEnableCallback)
    (1, tracer.subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
  StartKernelTimes(library);
}

void YieldCupti(void* function) {
  auto& tracer = Immortal<Tracer>();
  const std::lock_guard lock(tracer.mutex);
  tracer.wanted_by_program = true;
  if (tracer.subscriber == nullptr) return;
  StopKernelTimes();
  CUDAGUARD_CUPTI(tracer.library, cuptiUnsubscribe)(std::exchange(tracer.subscriber, nullptr));
  // Another copy of CUPTI can attach only once ours has let go of the driver.
  const auto finalize = CUDAGUARD_CUPTI(tracer.library, cuptiFinalize);
  if (ModulePathOf(function) != ModulePathOf(reinterpret_cast<void*>(finalize))) finalize();
  NoteNoCupti();
}

}  // namespace cudaguard
