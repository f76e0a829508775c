#include "base/elf_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace cudaguard {
namespace {

void StartLibelf() { [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT); }

absl::string_view BytesOf(const GElf_Shdr& section, absl::string_view file) {
  const bool is_inside =
      section.sh_offset <= file.size() && section.sh_size <= file.size() - section.sh_offset;
  if (section.sh_type == SHT_NOBITS || !is_inside) return "";
  return file.substr(section.sh_offset, section.sh_size);
}

}  // namespace

ElfFile ElfFile::Open(const std::string& path) {
  StartLibelf();
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return ElfFile(std::string());
  Elf* elf = elf_begin(descriptor, ELF_C_READ_MMAP, nullptr);
  elf_cntl(elf, ELF_C_FDREAD);  // libelf has no more use for the descriptor after this.
  close(descriptor);
  return ElfFile(elf);
}

ElfFile::ElfFile(Elf* mapped) : elf_(mapped, elf_end) { ReadSections(); }

ElfFile::ElfFile(std::string bytes) : bytes_(std::move(bytes)) {
  StartLibelf();
  elf_.reset(elf_memory(bytes_.data(), bytes_.size()));
  ReadSections();
}

void ElfFile::ReadSections() {
  size_t names = 0;
  is_elf_ = gelf_getehdr(handle(), &header_) != nullptr && elf_getshdrstrndx(handle(), &names) == 0;
  if (!is_elf_) return;
  size_t size = 0;
  const char* start = elf_rawfile(handle(), &size);
  for (Elf_Scn* raw = nullptr; (raw = elf_nextscn(handle(), raw)) != nullptr;) {
    Section section{.index = elf_ndxscn(raw)};
    if (gelf_getshdr(raw, &section.header) == nullptr) continue;
    section.name = absl::NullSafeStringView(elf_strptr(handle(), names, section.header.sh_name));
    section.bytes = BytesOf(section.header, {start, size});
    sections_.push_back(section);
  }
}

const ElfFile::Section* ElfFile::FindSection(absl::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found != sections_.end() ? &*found : nullptr;
}

absl::string_view ElfFile::ContentsOf(absl::string_view section_name) const {
  const Section* section = FindSection(section_name);
  return section != nullptr ? section->bytes : "";
}

bool ElfFile::Holds(absl::string_view section_name, absl::string_view text) const {
  const absl::string_view bytes = ContentsOf(section_name);
  return !bytes.empty() && memmem(bytes.data(), bytes.size(), text.data(), text.size()) != nullptr;
}

absl::string_view ElfFile::BytesAt(uint64_t address) const {
  for (const Section& section : sections_) {
    const uint64_t offset = address - section.header.sh_addr;
    if (section.header.sh_addr != 0 && offset < section.bytes.size())
      return section.bytes.substr(offset);
  }
  return "";
}

absl::string_view ElfFile::SymbolBoundAt(uint64_t address) const {
  const Section* table = FindSection(".dynsym");
  for (const char* name : {".rela.plt", ".rela.dyn"}) {
    Elf_Data* relocations = DataOf(name);
    GElf_Rela relocation;
    GElf_Sym symbol;
    for (int i = 0; table != nullptr && gelf_getrela(relocations, i, &relocation) != nullptr; ++i) {
      const auto index = static_cast<int>(GELF_R_SYM(relocation.r_info));
      if (relocation.r_offset == address &&
          gelf_getsym(DataOf(table->name), index, &symbol) != nullptr)
        return absl::NullSafeStringView(
            elf_strptr(handle(), table->header.sh_link, symbol.st_name));
    }
  }
  return "";
}

Elf_Data* ElfFile::DataOf(absl::string_view section_name) const {
  const Section* section = FindSection(section_name);
  return section != nullptr ? elf_getdata(elf_getscn(handle(), section->index), nullptr) : nullptr;
}

std::vector<absl::string_view> ElfFile::Notes(absl::string_view section_name) const {
  Elf_Data* data = DataOf(section_name);
  std::vector<absl::string_view> notes;
  GElf_Nhdr note;
  for (size_t next = 0, name = 0, contents = 0;
       (next = gelf_getnote(data, next, &note, &name, &contents)) != 0;) {
    notes.emplace_back(static_cast<const char*>(data->d_buf) + contents, note.n_descsz);
  }
  return notes;
}

std::vector<ElfFile::Symbol> ElfFile::ReadSymbols() const {
  const Section* table = FindSection(".symtab");
  if (table == nullptr) return {};
  Elf_Data* data = DataOf(table->name);
  std::vector<Symbol> symbols;
  for (GElf_Sym entry; gelf_getsym(data, static_cast<int>(symbols.size()), &entry) != nullptr;) {
    const char* name = elf_strptr(handle(), table->header.sh_link, entry.st_name);
    symbols.push_back({absl::NullSafeStringView(name), entry});
  }
  return symbols;
}

}  // namespace cudaguard
