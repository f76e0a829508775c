#include "kernels/modules/module_loader.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <cstdlib>
#include <set>

#include "absl/strings/str_cat.h"
#include "base/driver/driver.h"
#include "base/input.h"
#include "base/loader.h"
#include "base/options.h"
#include "kernels/context_runtime.h"
#include "kernels/modules/kernel_registry.h"
#include "kernels/modules/module_parts.h"
#include "kernels/modules/module_store.h"
#include "kernels/modules/program_links.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

using instrument::Image;

std::atomic<const std::string*> unknown_call = nullptr;
std::atomic<bool> any_checked_module = false;

bool IsSet(const char* variable) { return absl::NullSafeStringView(std::getenv(variable)) == "1"; }

// A module is for the current context's GPU, a library for all of them.
std::vector<CUdevice> DevicesFor(const LoadRequest& request) {
  CUdevice device = 0;
  if (!request.is_library) {
    if (CUDAGUARD_DRIVER(cuCtxGetDevice)(&device) != CUDA_SUCCESS) return {};
    return {device};
  }
  int count = 0;
  CUDAGUARD_DRIVER(cuDeviceGetCount)(&count);
  std::vector<CUdevice> devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (CUDAGUARD_DRIVER(cuDeviceGet)(&device, ordinal) == CUDA_SUCCESS) devices.push_back(device);
  }
  return devices;
}

Refusal ChooseGpu(const LoadRequest& request, instrument::Gpu& gpu) {
  std::set<uint32_t> architectures;
  for (const CUdevice device : DevicesFor(request)) {
    architectures.insert(ComputeCapabilityOf(device));
  }
  if (architectures.size() != 1) return {Gap::kMixedGpus};
  gpu = {*architectures.begin(), IsSet("CUDA_FORCE_PTX_JIT")};
  return {};
}

// Under whatever name: its overruns are not the program's, and `pad` has to cure them.
bool IsCublas(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  const void* sgemm = library != nullptr ? RealDlsym(library, "cublasSgemm_v2") : nullptr;
  if (library != nullptr) dlclose(library);
  dlerror();
  return sgemm != nullptr && ModulePathOf(sgemm) == path;
}

// Notes where the code comes from, and returns whether that is cuBLAS.
bool FindOrigin(const LoadRequest& request, LoadedModule& module) {
  if (request.part_of != nullptr) {
    module.origin = request.part_of->origin;
    module.of_library = request.part_of->of_library;
    return false;
  }
  module.origin = request.path != nullptr ? request.path : ModulePathOf(request.image);
  // Code outside any binary may be what a library has just unpacked or generated.
  const bool in_binary = request.path == nullptr && !module.origin.empty();
  const StackId stack = in_binary ? kNoStack : CaptureStack();
  const bool is_cublas = in_binary
                             ? LibraryName(module.origin) == "cublasLt" || IsCublas(module.origin)
                             : PassesThrough(stack, "libcublas");
  module.of_library =
      is_cublas || (in_binary ? IsNvidiaLibrary(module.origin) : PassesThroughNvidiaLibrary(stack));
  return is_cublas;
}

// Old runtimes ask for every kernel at once. So does eager loading, which a program may rely on.
bool MayLoadInParts(const LoadRequest& request) {
  CUmoduleLoadingMode mode = CU_MODULE_LAZY_LOADING;
  CUDAGUARD_DRIVER(cuModuleGetLoadingMode)(&mode);
  return request.part_of == nullptr && !request.needs_fatbin && mode == CU_MODULE_LAZY_LOADING;
}

// Fills in `module`: its checked form, or why there is none.
Refusal Prepare(const LoadRequest& request, LoadedModule& module) {
  if (!GetOptions().inline_checks || unknown_call != nullptr) return {Gap::kSwitchedOff};
  const bool is_cublas = FindOrigin(request, module), of_library = module.of_library;
  // Its operands are checked at the call, and its kernels are where the time goes.
  if (is_cublas && GetOptions().machine_code != MachineCode::kAll) return {Gap::kNvidiaLibrary};

  std::optional<Image> image;
  const std::optional<std::string> file = ReadCodeFile(request.path);
  if (request.path == nullptr) {
    image = instrument::ReadImageAt(request.image);
  } else if (auto program = file ? instrument::ReadAlternatives(*file) : std::nullopt) {
    image = {.program = std::move(*program)};
  }
  if (!image) return {of_library ? Gap::kNvidiaLibrary : Gap::kUnreadableImage};
  const std::shared_ptr<const LinkInputs> link_inputs = AddLinkInputs(*image);

  instrument::Gpu gpu;
  if (Refusal refusal = ChooseGpu(request, gpu)) return refusal;
  const ModuleRequest wanted{
      *image, gpu, module.origin, of_library, DevicesFor(request).front(), MayLoadInParts(request)};
  const auto may_apply = [&](const Instrumenter* one) { return one->MayApply(wanted); };
  if (std::ranges::none_of(Instrumenters(), may_apply))
    return {of_library ? Gap::kNvidiaLibrary : Gap::kNoPtx};

  // The program's options count only where the driver would compile.
  std::string options;
  const instrument::Code* picked = PickCode(image->program, gpu);
  if (picked != nullptr && picked->kind == instrument::CodeKind::kPtx) {
    if (IsSet("CUDA_DISABLE_PTX_JIT")) return {Gap::kUnsupportedDriver, "PTX is disabled"};
    options = absl::StrCat(picked->assembler_options, request.assembler_options);
    image->program[picked - image->program.data()].assembler_options = options;
  }

  if (wanted.may_separate) module.parts = ModuleParts::OfPtx(wanted);
  if (module.parts != nullptr) return {Gap::kLargeModule};
  StoredModule stored = GetCheckedModule(wanted);
  if (stored.module->refusal) return stored.module->refusal;
  module.checked = stored.module;
  if (stored.separable != nullptr) {
    module.parts = std::make_shared<ModuleParts>(stored.separable);
    // Even if it is unchanged, as the driver would unpack and keep a second copy.
    module.cubin = {stored.separable, &stored.separable->cubin().bytes()};
  } else if (!stored.cubin.empty()) {
    module.cubin = std::make_shared<std::string>(request.needs_fatbin
                                                     ? instrument::FatbinOf(stored.cubin, gpu.sm)
                                                     : std::move(stored.cubin));
  }
  return {};
}

}  // namespace

CUresult LoadWithChecks(const LoadRequest& request,
                        absl::FunctionRef<CUresult(const void*, void*&)> load) {
  const auto module = std::make_shared<LoadedModule>();
  module->is_library = request.is_library;
  module->part_of = request.part_of;
  try {
    module->refusal = Prepare(request, *module);
  } catch (const std::exception& error) {
    module->refusal = {Gap::kCompileFailed, error.what()};
  }

  if (module->cubin != nullptr) any_checked_module = true;
  const auto drop_checks = [&](Refusal why) {
    *module = {.refusal = std::move(why),
               .origin = module->origin,
               .is_library = request.is_library,
               .part_of = request.part_of};
  };
  if (const std::string* call = unknown_call; call != nullptr)
    drop_checks({Gap::kUnknownCall, *call});
  if (module->cubin != nullptr) {
    const CUresult result = load(module->cubin->data(), module->handle);
    if (result == CUDA_SUCCESS) {
      // Setting up may wait for the device, which the program expects of a load but not of a
      // launch.
      if (CurrentContext() != nullptr) ContextState::Current()->Part<ContextRuntime>();
      RegisterModule(module);
      return result;
    }
    drop_checks({Gap::kCompileFailed, ErrorName(result)});
  }
  const CUresult result = load(nullptr, module->handle);
  if (result == CUDA_SUCCESS) RegisterModule(module);
  return result;
}

bool StopAddingChecks(const std::string& function) {
  if (any_checked_module) return false;
  if (unknown_call == nullptr) unknown_call = new std::string(function);
  return !any_checked_module;
}

std::optional<std::string> ReadCodeFile(const char* path) {
  constexpr uint64_t kLargestFile = uint64_t{1} << 31;
  struct stat status {};
  if (path == nullptr || stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  try {
    return ReadFile(path, kLargestFile);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

}  // namespace cudaguard
