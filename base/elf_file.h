// Reads the sections and symbols of an ELF file, be it a program, a library or a cubin.
#pragma once

#include <gelf.h>

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard {

// A damaged file reads as one that lacks the damaged parts, and a missing one as an empty one.
// Every view that it returns lives as long as it does.
class ElfFile {
 public:
  struct Section {
    absl::string_view name;
    absl::string_view bytes;  // Empty for a section that takes no room in the file.
    size_t index = 0;
    GElf_Shdr header{};
  };
  struct Symbol {
    absl::string_view name;
    GElf_Sym entry{};
  };

  // Maps the file, so only the parts that are looked at are read.
  static ElfFile Open(const std::string& path);
  explicit ElfFile(std::string bytes);
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  bool is_elf() const { return is_elf_; }
  const GElf_Ehdr& header() const { return header_; }
  const std::vector<Section>& sections() const { return sections_; }
  const Section* FindSection(absl::string_view name) const;
  // Empty if there is no such section.
  absl::string_view ContentsOf(absl::string_view section_name) const;
  bool Holds(absl::string_view section_name, absl::string_view text) const;
  // The contents of each note in the section.
  std::vector<absl::string_view> Notes(absl::string_view section_name) const;
  // All of .symtab, by index.
  std::vector<Symbol> ReadSymbols() const;

  // What is at that address once the file is loaded, up to the end of its section.
  absl::string_view BytesAt(uint64_t address) const;
  // The symbol whose address the loader puts at `address`; empty if there is none.
  absl::string_view SymbolBoundAt(uint64_t address) const;

  // For libdw, and for what else libelf can tell. May be null, which both accept.
  Elf* handle() const { return elf_.get(); }

 protected:
  // What the constructor was given.
  const std::string& bytes() const { return bytes_; }

 private:
  explicit ElfFile(Elf* mapped);
  void ReadSections();
  Elf_Data* DataOf(absl::string_view section_name) const;

  std::string bytes_;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
  bool is_elf_ = false;
  GElf_Ehdr header_{};
  std::vector<Section> sections_;
};

}  // namespace cudaguard
