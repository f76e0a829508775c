#include "base/loader.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>

#include <algorithm>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/dlsym_version.h"

namespace cudaguard {

void* RealDlsym(void* handle, const char* name) {
  static const auto real = reinterpret_cast<decltype(&dlsym)>(
      dlvsym(dlopen(LIBDL_SO, RTLD_LAZY), "dlsym", kDlsymVersion));
  return real(handle, name);
}

std::string ModulePathOf(const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
}

std::vector<std::string> LoadedModules(size_t least_segment_bytes) {
  struct Search {
    size_t least_bytes;
    std::vector<std::string> paths;
  } search{least_segment_bytes};
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* data) {
        auto& [least_bytes, paths] = *static_cast<Search*>(data);
        for (const auto& segment : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
          if (segment.p_filesz < least_bytes) continue;
          paths.emplace_back(*module->dlpi_name != '\0' ? module->dlpi_name : "/proc/self/exe");
          break;
        }
        return 0;
      },
      &search);
  return search.paths;
}

absl::string_view LibraryName(absl::string_view path) {
  constexpr size_t kHashLetters = 8;
  absl::string_view name = path.substr(path.rfind('/') + 1);
  if (!absl::StrContains(name, ".so") || !absl::ConsumePrefix(&name, "lib")) return "";
  name = name.substr(0, name.find(".so"));
  const size_t dash = name.rfind('-');
  const bool has_hash = dash != name.npos && name.size() - dash - 1 == kHashLetters &&
                        std::ranges::all_of(name.substr(dash + 1), absl::ascii_isxdigit);
  return has_hash ? name.substr(0, dash) : name;
}

bool IsNvidiaLibrary(const std::string& path) {
  // clang-format off
  static constexpr absl::string_view kNames[] = {
      "cublas", "cublasLt", "cublasMg", "cublasmp", "cuda", "cudadebugger", "cudensitymat",
      "cudnn", "cudnn_adv", "cudnn_adv_infer", "cudnn_adv_train", "cudnn_cnn", "cudnn_cnn_infer",
      "cudnn_cnn_train", "cudnn_engines_precompiled", "cudnn_engines_runtime_compiled",
      "cudnn_engines_tensor_ir", "cudnn_ext", "cudnn_graph", "cudnn_heuristic", "cudnn_ops",
      "cudnn_ops_infer", "cudnn_ops_train", "cudss", "cufft", "cufftMp", "cufftw", "cufile",
      "cufile_rdma", "cupti", "curand", "cusolver", "cusolverMg", "cusolverMp", "cusparse",
      "cusparseLt", "custatevec", "cutensor", "cutensorMg", "cutensorMp", "cutensornet", "nccl",
      "nppc", "nppial", "nppicc", "nppidei", "nppif", "nppig", "nppim", "nppist", "nppisu", "nppitc",
      "npps", "nvJitLink", "nvblas", "nvcomp", "nvcuvid", "nvidia-encode", "nvidia-eglcore",
      "nvidia-fbc", "nvidia-glcore", "nvidia-gpucomp", "nvidia-ml", "nvidia-ngx", "nvidia-nvvm",
      "nvidia-opencl", "nvidia-opticalflow", "nvidia-ptxjitcompiler", "nvidia-rtcore", "nvinfer",
      "nvinfer_builder_resource", "nvinfer_dispatch", "nvinfer_lean", "nvinfer_plugin",
      "nvinfer_vc_plugin", "nvjpeg", "nvjpeg2k", "nvoptix", "nvshmem_host"};
  // clang-format on
  return std::ranges::count(kNames, LibraryName(path)) != 0;
}

}  // namespace cudaguard
