#include "base/loader.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include <algorithm>

#include "absl/strings/match.h"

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

bool IsNvidiaLibrary(const std::string& path) {
  static constexpr const char* kPrefixes[] = {
      "libcuda.",   "libcublas",    "libcudnn",    "libcudss",    "libcufft",       "libcufile",
      "libcupti",   "libcurand",    "libcusolver", "libcusparse", "libcutensor",    "libcustatevec",
      "libnccl",    "libnpp",       "libnvblas",   "libnvcomp",   "libnvcuvid",     "libnvidia-",
      "libnvinfer", "libnvJitLink", "libnvjpeg",   "libnvoptix",  "libnvshmem_host"};
  const std::string file = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(kPrefixes,
                             [&](const char* prefix) { return absl::StartsWith(file, prefix); });
}

}  // namespace cudaguard
