// Reads a cubin: the ELF file that holds machine code for one architecture.
#pragma once

#include <gelf.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

struct KernelResources {
  uint32_t registers = 0;
  uint32_t stack_bytes = 0;
  uint64_t static_shared_bytes = 0;
  // Where its parameters start in their constant bank. They are aligned within the bank, so the
  // offset of a tensor map, say, differs from GPU to GPU.
  uint32_t parameter_base = 0;
};

// A damaged file reads as one that lacks the damaged parts.
class Cubin {
 public:
  struct Section {
    absl::string_view name;
    absl::string_view bytes;  // Within bytes(); empty for a section that takes no room in the file.
    size_t index = 0;
    GElf_Shdr header{};
  };
  struct Symbol {
    absl::string_view name;
    GElf_Sym entry{};
  };

  explicit Cubin(std::string bytes);
  Cubin(const Cubin&) = delete;
  Cubin& operator=(const Cubin&) = delete;

  const std::string& bytes() const { return bytes_; }
  const GElf_Ehdr& header() const { return header_; }
  const std::vector<Section>& sections() const { return sections_; }
  const std::vector<Symbol>& symbols() const { return symbols_; }
  const Section* FindSection(absl::string_view name) const;

  // The architecture of the machine code, and that of the PTX it was made from; 0 if not stated.
  uint32_t Sm() const;
  uint32_t PtxSm() const;
  // The options that ptxas was given for it. Toolkits before 13 do not record them.
  std::string AssemblerOptions() const;

  std::map<std::string, KernelResources> Kernels() const;
  // The sizes of its __device__, __constant__ and __managed__ variables.
  std::map<std::string, uint64_t> Variables() const;

 private:
  absl::string_view ContentsOf(absl::string_view section_name) const;
  std::vector<absl::string_view> Notes(absl::string_view section_name) const;
  void ReadSymbols(const Section& table);

  std::string bytes_;
  std::unique_ptr<Elf, decltype(&elf_end)> elf_{nullptr, elf_end};
  GElf_Ehdr header_{};
  std::vector<Section> sections_;
  std::vector<Symbol> symbols_;
};

}  // namespace cudaguard::instrument
