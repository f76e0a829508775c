#include "kernels/modules/driver_compiler.h"

#include <ar.h>
#include <dlfcn.h>

#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "base/driver/driver.h"
#include "base/loader.h"
#include "instrument/binary/image.h"

namespace cudaguard {
namespace {

constexpr size_t kBytesWorthThreads = 100'000;

// NVIDIA's PTX compiler API, from the copy with which the driver itself compiles PTX. Going through
// the driver instead would need a context, and would take none of the original build's options.
class PtxCompilerApi {
  template <typename Function>
  Function* Find(const char* name) {
    void* function = library_ != nullptr ? RealDlsym(library_, name) : nullptr;
    if (function == nullptr) dlerror();  // Or the program would find our failure there.
    return reinterpret_cast<Function*>(function);
  }

  void* library_ = dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_LAZY | RTLD_LOCAL);

 public:
  using Handle = void*;
  using Create = int(Handle*, size_t, const char*);
  using Destroy = int(Handle*);
  using Compile = int(Handle, int, const char* const*);
  using GetSize = int(Handle, size_t*);
  using GetBytes = int(Handle, char*);
  using SetCallback = int(Handle, int (*)(void*, void*), void*);

  Create* const create = Find<Create>("nvPTXCompilerCreate");
  Destroy* const destroy = Find<Destroy>("nvPTXCompilerDestroy");
  Compile* const compile = Find<Compile>("nvPTXCompilerCompile");
  GetSize* const cubin_size = Find<GetSize>("nvPTXCompilerGetCompiledProgramSize");
  GetBytes* const cubin = Find<GetBytes>("nvPTXCompilerGetCompiledProgram");
  GetSize* const log_size = Find<GetSize>("nvPTXCompilerGetErrorLogSize");
  GetBytes* const log = Find<GetBytes>("nvPTXCompilerGetErrorLog");
  SetCallback* const set_flow_callback = Find<SetCallback>("nvPTXCompilerSetFlowCallback");
};

const PtxCompilerApi& Api() {
  static const PtxCompilerApi api;
  return api;
}

int IsCancelled(void* flag, void*) { return *static_cast<const std::atomic<bool>*>(flag) ? 1 : 0; }

std::string Fetch(PtxCompilerApi::Handle handle, PtxCompilerApi::GetSize* get_size,
                  PtxCompilerApi::GetBytes* get_bytes) {
  size_t size = 0;
  if (get_size(handle, &size) != 0 || size == 0) return "";
  std::string bytes(size + 1, '\0');  // A log's size leaves out its NUL.
  bytes.resize(get_bytes(handle, bytes.data()) == 0 ? size : 0);
  return bytes;
}

std::string FirstLine(const std::string& log, const std::string& otherwise) {
  return log.empty() ? otherwise : log.substr(0, log.find('\n'));
}

CUjitInputType TypeOf(const std::string& input) {
  if (input.starts_with(ARMAG)) return CU_JIT_INPUT_LIBRARY;
  return instrument::ReadAlternatives(input) ? CU_JIT_INPUT_CUBIN : CU_JIT_INPUT_OBJECT;
}

Compiled AssembleAsItIs(const std::string& ptx, const std::vector<std::string>& options,
                        const std::atomic<bool>& cancelled) {
  const PtxCompilerApi& api = Api();
  PtxCompilerApi::Handle handle = nullptr;
  if (api.create(&handle, ptx.size(), ptx.c_str()) != 0) return {.error = "ptxas did not start"};
  const absl::Cleanup destroy = [&] { api.destroy(&handle); };
  std::vector<const char*> arguments = {"--disable-warnings"};
  // Every compiler that can be cancelled can also give each kernel a thread.
  if (api.set_flow_callback != nullptr) {
    api.set_flow_callback(handle, IsCancelled, const_cast<std::atomic<bool>*>(&cancelled));
    // Those threads print their remarks, as on wgmma, straight to the program's stderr.
    if (ptx.size() > kBytesWorthThreads && !absl::StrContains(ptx, "wgmma"))
      arguments.push_back("--split-compile=0");
  }
  for (const std::string& option : options) arguments.push_back(option.c_str());
  if (api.compile(handle, static_cast<int>(arguments.size()), arguments.data()) != 0) {
    return {.error = FirstLine(Fetch(handle, api.log_size, api.log), "ptxas failed")};
  }
  return {.cubin = Fetch(handle, api.cubin_size, api.cubin)};
}

}  // namespace

bool HasDriverAssembler() { return Api().create != nullptr; }

Compiled Assemble(const std::string& ptx, const std::vector<std::string>& options,
                  const std::atomic<bool>& cancelled) {
  Compiled compiled = AssembleAsItIs(ptx, options, cancelled);
  // A toolkit newer than the driver stamps its own version on PTX that seldom needs it.
  constexpr absl::string_view kNewest = "current version is '", kStamp = "\n.version ";
  const size_t newest = compiled.error.find(kNewest);
  if (newest == std::string::npos) return compiled;
  const std::string rest = compiled.error.substr(newest + kNewest.size());
  std::string lowered = "\n" + ptx;
  const size_t stamp = lowered.find(kStamp);
  if (stamp == std::string::npos) return compiled;
  const size_t version = stamp + kStamp.size();
  lowered.replace(version, lowered.find_first_not_of("0123456789.", version) - version,
                  rest.substr(0, rest.find('\'')));
  return AssembleAsItIs(lowered, options, cancelled);
}

Compiled Link(std::vector<std::string> inputs) {
  // A library may be loaded before there is a context, and is then meant for every device.
  CUcontext borrowed = nullptr;
  if (CurrentContext() == nullptr) CUDAGUARD_DRIVER(cuDevicePrimaryCtxRetain)(&borrowed, 0);
  const absl::Cleanup give_back = [&] {
    if (borrowed != nullptr) CUDAGUARD_DRIVER(cuDevicePrimaryCtxRelease)(0);
  };
  const OwnCallScope scope(borrowed);

  std::array<char, 1024> log{};
  std::array options = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array<void*, 2> values = {log.data(), reinterpret_cast<void*>(log.size())};
  CUlinkState link = nullptr;
  CUresult result =
      CUDAGUARD_DRIVER(cuLinkCreate)(options.size(), options.data(), values.data(), &link);
  if (result != CUDA_SUCCESS) return {.error = ErrorName(result)};
  const absl::Cleanup destroy = [&] { CUDAGUARD_DRIVER(cuLinkDestroy)(link); };
  for (std::string& input : inputs) {
    if (result != CUDA_SUCCESS) break;
    result = CUDAGUARD_DRIVER(cuLinkAddData)(link, TypeOf(input), input.data(), input.size(),
                                             "object", 0, nullptr, nullptr);
  }
  void* linked = nullptr;
  size_t size = 0;
  if (result == CUDA_SUCCESS) result = CUDAGUARD_DRIVER(cuLinkComplete)(link, &linked, &size);
  if (result != CUDA_SUCCESS) return {.error = FirstLine(log.data(), ErrorName(result))};
  return {.cubin = std::string(static_cast<const char*>(linked), size)};
}

}  // namespace cudaguard
