#include "blas/checks/static_cublas.h"

#include <link.h>

#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/coverage.h"
#include "base/elf_file.h"
#include "base/loader.h"

namespace cudaguard::blas {
namespace {

std::vector<std::string> LoadedModules() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info* module, size_t, void* list) {
        const char* path = *module->dlpi_name != '\0' ? module->dlpi_name : "/proc/self/exe";
        static_cast<std::vector<std::string>*>(list)->emplace_back(path);
        return 0;
      },
      &paths);
  return paths;
}

bool Holds(const ElfFile& elf, absl::string_view section, absl::string_view text) {
  const absl::string_view bytes = elf.ContentsOf(section);
  return memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
}

}  // namespace

// The names of cuBLAS's logging variables survive stripping. The first two tests spare us the
// search in nearly every module.
bool ContainsCublas(const std::string& path) {
  const ElfFile elf = ElfFile::Open(path);
  return elf.FindSection(".nv_fatbin") != nullptr && !Holds(elf, ".dynstr", "libcublas") &&
         (Holds(elf, ".rodata", "CUBLAS_LOGDEST_DBG") ||
          Holds(elf, ".rodata", "CUBLASLT_LOG_MASK"));
}

void CountStaticCublas() {
  for (const std::string& path : LoadedModules()) {
    if (IsNvidiaLibrary(path) || !ContainsCublas(path)) continue;
    ++GapCounter(Gap::kStaticCublas);
  }
}

}  // namespace cudaguard::blas
