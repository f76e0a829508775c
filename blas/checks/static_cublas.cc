#include "blas/checks/static_cublas.h"

#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/coverage.h"
#include "base/elf_file.h"
#include "base/loader.h"

namespace cudaguard::blas {
// The names of cuBLAS's logging variables survive stripping. The first two tests spare us the
// search in nearly every module.
bool ContainsCublas(const std::string& path) {
  const ElfFile elf = ElfFile::Open(path);
  return elf.FindSection(".nv_fatbin") != nullptr && !elf.Holds(".dynstr", "libcublas") &&
         (elf.Holds(".rodata", "CUBLAS_LOGDEST_DBG") || elf.Holds(".rodata", "CUBLASLT_LOG_MASK"));
}

void CountStaticCublas() {
  for (const std::string& path : LoadedModules()) {
    if (IsNvidiaLibrary(path) || !ContainsCublas(path)) continue;
    ++GapCounter(Gap::kStaticCublas);
  }
}

}  // namespace cudaguard::blas
