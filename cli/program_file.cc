#include "cli/program_file.h"

#include <gelf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/elf_file.h"

namespace cudaguard {
namespace {

std::string FindInPath(const std::string& name) {
  if (absl::StrContains(name, '/')) return name;
  for (const absl::string_view folder :
       absl::StrSplit(absl::NullSafeStringView(std::getenv("PATH")), ':', absl::SkipEmpty())) {
    std::string path = absl::StrCat(folder, "/", name);
    if (access(path.c_str(), X_OK) == 0) return path;
  }
  return name;
}

// A shared library names no interpreter, and a static PIE has a dynamic segment.
bool NeedsLoader(Elf* elf) {
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_INTERP) return true;
    if (segment.p_type != PT_DYNAMIC) continue;
    Elf_Data* entries = elf_getdata_rawchunk(elf, static_cast<int64_t>(segment.p_offset),
                                             segment.p_filesz, ELF_T_DYN);
    GElf_Dyn entry;
    for (int j = 0; gelf_getdyn(entries, j, &entry) != nullptr; ++j) {
      if (entry.d_tag == DT_NEEDED || entry.d_tag == DT_SONAME) return true;
    }
  }
  return false;
}

void ReadElf(const ElfFile& elf, ProgramFile& program) {
  program.is_elf = elf.is_elf();
  if (!program.is_elf) return;
  program.is_x86_64 = elf.header().e_machine == EM_X86_64;
  program.is_static = !NeedsLoader(elf.handle());
  program.has_debug_info = !elf.ContentsOf(".debug_line").empty();
  program.has_build_id = !elf.ContentsOf(".note.gnu.build-id").empty();
  program.fatbins = std::string(elf.ContentsOf(".nv_fatbin"));
  const std::vector<ElfFile::Symbol> symbols = elf.ReadSymbols();
  program.has_symbols = !symbols.empty();
  program.has_static_cublas = std::ranges::any_of(symbols, [](const ElfFile::Symbol& symbol) {
    return symbol.entry.st_shndx != SHN_UNDEF && symbol.name == "cublasCreate_v2";
  });
}

}  // namespace

std::optional<ProgramFile> InspectProgram(const std::string& name) {
  ProgramFile program{.path = FindInPath(name)};
  struct stat status = {};
  if (stat(program.path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  program.changes_user =
      ((status.st_mode & S_ISUID) != 0 && status.st_uid != getuid()) ||
      ((status.st_mode & S_ISGID) != 0 && status.st_gid != getgid()) ||
      (getuid() != 0 && getxattr(program.path.c_str(), "security.capability", nullptr, 0) > 0);
  ReadElf(ElfFile::Open(program.path), program);
  return program;
}

std::string PreloadObstacle(const ProgramFile& program) {
  if (program.is_elf && !program.is_x86_64)
    return program.path + " is not an x86-64 program, and cudaguard supports no other kind";
  if (program.is_static)
    return program.path +
           " is statically linked, so nothing can be preloaded into it; link it without -static";
  if (program.changes_user) {
    return program.path +
           " is setuid, setgid or has capabilities, so the loader ignores LD_PRELOAD; check a "
           "plain copy of it";
  }
  return "";
}

}  // namespace cudaguard
