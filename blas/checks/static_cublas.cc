#include "blas/checks/static_cublas.h"

#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <unistd.h>

#include <cstring>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/string_view.h"
#include "base/coverage.h"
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

Elf_Scn* FindSection(Elf* elf, absl::string_view name) {
  size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return nullptr;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header{};
    gelf_getshdr(section, &header);
    const char* found = elf_strptr(elf, names, header.sh_name);
    if (found != nullptr && name == found) return section;
  }
  return nullptr;
}

bool Holds(Elf* elf, absl::string_view section, absl::string_view text) {
  const Elf_Data* data = elf_rawdata(FindSection(elf, section), nullptr);
  return data != nullptr && data->d_buf != nullptr &&
         memmem(data->d_buf, data->d_size, text.data(), text.size()) != nullptr;
}

// The names of cuBLAS's logging variables survive stripping. The first two tests spare us the
// search in nearly every module.
bool ContainsCublas(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  Elf* elf = elf_begin(file, ELF_C_READ_MMAP, nullptr);
  const absl::Cleanup release = [&] {
    elf_end(elf);
    close(file);
  };
  return FindSection(elf, ".nv_fatbin") != nullptr && !Holds(elf, ".dynstr", "libcublas") &&
         (Holds(elf, ".rodata", "CUBLAS_LOGDEST_DBG") ||
          Holds(elf, ".rodata", "CUBLASLT_LOG_MASK"));
}

}  // namespace

void CountStaticCublas() {
  elf_version(EV_CURRENT);
  for (const std::string& path : LoadedModules()) {
    if (IsNvidiaLibrary(path) || !ContainsCublas(path)) continue;
    ++CoverageGap("static-cublas",
                  "modules have cuBLAS linked statically, so their calls' operands were not "
                  "checked; link with -lcublas instead");
  }
}

}  // namespace cudaguard::blas
