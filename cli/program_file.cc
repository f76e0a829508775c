#include "cli/program_file.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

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

void ReadSection(Elf* elf, Elf_Scn* section, size_t names_index, ProgramFile& program) {
  GElf_Shdr header;
  if (gelf_getshdr(section, &header) == nullptr || header.sh_type == SHT_NOBITS) return;
  const auto string_at = [&](size_t table, size_t offset) {
    return absl::NullSafeStringView(elf_strptr(elf, table, offset));
  };
  const absl::string_view name = string_at(names_index, header.sh_name);
  program.has_debug_info |= name == ".debug_line";
  program.has_build_id |= name == ".note.gnu.build-id";
  Elf_Data* data = elf_getdata(section, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return;
  if (name == ".nv_fatbin")
    program.fatbins.assign(static_cast<const char*>(data->d_buf), data->d_size);
  GElf_Sym symbol;
  for (int i = 0; header.sh_type == SHT_SYMTAB && gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    program.has_symbols = true;
    program.has_static_cublas |= symbol.st_shndx != SHN_UNDEF &&
                                 string_at(header.sh_link, symbol.st_name) == "cublasCreate_v2";
  }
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

void ReadElf(int file, ProgramFile& program) {
  elf_version(EV_CURRENT);
  Elf* elf = elf_begin(file, ELF_C_READ_MMAP, nullptr);
  const absl::Cleanup closer = [elf] { elf_end(elf); };
  size_t names_index = 0;
  program.is_elf = elf_kind(elf) == ELF_K_ELF && elf_getshdrstrndx(elf, &names_index) == 0;
  if (!program.is_elf) return;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    ReadSection(elf, section, names_index, program);
  }
  GElf_Ehdr header;
  program.is_x86_64 = gelf_getehdr(elf, &header) != nullptr && header.e_machine == EM_X86_64;
  program.is_static = !NeedsLoader(elf);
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
  if (const int file = open(program.path.c_str(), O_RDONLY | O_CLOEXEC); file >= 0) {
    ReadElf(file, program);
    close(file);
  }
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
