#include "instrument/binary/cubin_subset.h"

#include <algorithm>
#include <array>

#include "base/align.h"
#include "instrument/binary/attributes.h"
#include "instrument/binary/compiler_constants.h"
#include "instrument/binary/cubin_writer.h"
#include "instrument/binary/raw_bytes.h"
#include "instrument/binary/relocations.h"

namespace cudaguard::instrument {
namespace {

// In the sh_info of code. Older toolkits keep the register count above it.
constexpr uint32_t kSymbolBits = 0xff'ffff;
constexpr uint32_t kDropped = UINT32_MAX;
constexpr uint64_t kMostConstantBytes = 256 << 20;

// A caller and its callee. A caller of 0 heads a list, and only the first list is of plain calls.
using CallRecord = std::array<uint32_t, 2>;
constexpr CallRecord kPlainCalls = {0, UINT32_MAX};
// A function, and where its signature is among the symbols' names.
using Prototype = std::array<uint32_t, 2>;

bool IsCode(const Cubin::Section& section) {
  return (section.header.sh_flags & SHF_EXECINSTR) != 0;
}

bool HoldsGlobalVariables(const Cubin::Section& section) {
  return section.name == ".nv.global" || section.name == ".nv.global.init";
}

bool HasOnlyPlainCalls(absl::string_view graph) {
  CallRecord heading{};
  return std::ranges::all_of(ReadArray<CallRecord>(graph), [&](const CallRecord& record) {
    if (record[0] == 0) heading = record;
    return record[0] == 0 || heading == kPlainCalls;
  });
}

bool IsKnownKernelSection(const Cubin::Section& section) {
  constexpr absl::string_view kStarts[] = {".nv.info.", ".nv.constant0.", ".nv.constant2.",
                                           ".nv.shared.", ".nv.local."};
  return HoldsRelocations(section) || std::ranges::any_of(kStarts, [&](absl::string_view start) {
           return absl::StartsWith(section.name, start);
         });
}

bool IsKnownModuleSection(const Cubin::Section& section) {
  if (section.name == ".nv.callgraph") return HasOnlyPlainCalls(section.bytes);
  if (section.name == ".nv.info") {
    const auto attributes = ReadAttributes(section.bytes);
    return attributes && std::ranges::all_of(*attributes, [](const Attribute& attribute) {
             return attribute.words.empty() || attribute.IsResource();
           });
  }
  constexpr absl::string_view kNames[] = {
      ".shstrtab",          ".strtab",          ".symtab",
      ".debug_frame",       ".rel.debug_frame", ".rela.debug_frame",
      ".note.nv.tkinfo",    ".note.nv.cuinfo",  ".note.nv.cuver",
      ".nv.compat",         ".nv.prototype",    ".nv.rel.action",
      ".nv.constant3",      ".nv.constant4",    ".rel.nv.constant4",
      ".rela.nv.constant4", ".nv_debug.shared", ".nv.shared.reserved.0"};
  return HoldsGlobalVariables(section) || std::ranges::count(kNames, section.name) != 0;
}

uint32_t AddName(std::string& table, absl::string_view name) {
  if (name.empty()) return 0;
  table.append(name.data(), name.size()).push_back('\0');
  return table.size() - name.size() - 1;
}

class SubsetWriter {
 public:
  SubsetWriter(const Cubin& cubin, const std::vector<uint32_t>& owners,
               const absl::flat_hash_set<uint32_t>& kernels)
      : cubin_(cubin), section_numbers_(owners.size(), kDropped) {
    section_numbers_[SHN_UNDEF] = SHN_UNDEF;
    for (const Cubin::Section& section : cubin.sections()) {
      if (owners[section.index] != 0 && !kernels.contains(owners[section.index])) continue;
      const auto is_its_constant = [&](const Cubin::Symbol& symbol) {
        return symbol.entry.st_shndx == section.index && IsCompilerConstant(symbol.name);
      };
      if (HoldsGlobalVariables(section) && std::ranges::none_of(cubin.symbols(), is_its_constant))
        continue;
      NewSection& kept = sections_.emplace_back(NewSection{section.index, section.header});
      kept.header.sh_name = AddName(section_names_, section.name);
      section_numbers_[section.index] = sections_.size();
      if (HoldsGlobalVariables(section)) {
        kept.bytes = "";
        kept.header.sh_size = 0;
      }
    }
  }

  std::optional<std::string> Write() {
    if (!KeepSymbols()) return std::nullopt;
    for (NewSection& section : sections_) Renumber(Original(section), section);
    for (NewSection& section : sections_) {
      if (Original(section).name == ".strtab") section.bytes = std::move(symbol_names_);
      if (Original(section).name == ".shstrtab") section.bytes = std::move(section_names_);
    }
    return WriteSections(cubin_, std::move(sections_));
  }

 private:
  const Cubin::Section& Original(const NewSection& section) const {
    return cubin_.sections()[section.original - 1];
  }
  static uint32_t Lookup(const std::vector<uint32_t>& numbers, uint64_t old) {
    return old < numbers.size() ? numbers[old] : kDropped;
  }
  uint32_t NewSymbol(uint64_t old) const { return Lookup(symbol_numbers_, old); }

  // Packs the variable behind those that were kept before it. False if it is outside its section.
  bool Move(Elf64_Sym& variable, NewSection& section) const {
    const Cubin::Section& original = Original(section);
    const uint64_t size = original.header.sh_size, alignment = original.header.sh_addralign;
    if (variable.st_value > size || variable.st_size > size - variable.st_value) return false;
    const uint64_t place = RoundUp(section.header.sh_size, std::max<uint64_t>(alignment, 1));
    if (original.name == ".nv.global.init") {
      const auto value = Slice(original.bytes, variable.st_value, variable.st_size);
      if (!value || place > kMostConstantBytes) return false;
      section.bytes->resize(place);
      section.bytes->append(value->data(), value->size());
    }
    variable.st_value = place;
    section.header.sh_size = place + variable.st_size;
    return true;
  }

  bool KeepSymbols() {
    for (const Cubin::Symbol& symbol : cubin_.symbols()) {
      Elf64_Sym entry = symbol.entry;
      const uint32_t section = Lookup(section_numbers_, entry.st_shndx);
      const bool is_variable = section != kDropped && section != SHN_UNDEF &&
                               HoldsGlobalVariables(Original(sections_[section - 1])) &&
                               GELF_ST_TYPE(entry.st_info) != STT_SECTION;
      if (section == kDropped || (is_variable && !IsCompilerConstant(symbol.name))) {
        symbol_numbers_.push_back(kDropped);
        continue;
      }
      if (is_variable && !Move(entry, sections_[section - 1])) return false;
      entry.st_shndx = section;
      entry.st_name = AddName(symbol_names_, symbol.name);
      symbol_numbers_.push_back(symbols_.size() / sizeof(entry));
      symbols_ += BytesOf(entry);
    }
    return true;
  }

  void Renumber(const Cubin::Section& old, NewSection& section) {
    Elf64_Shdr& header = section.header;
    header.sh_link = Lookup(section_numbers_, header.sh_link);
    if (IsCode(old)) {
      header.sh_info = (header.sh_info & ~kSymbolBits) | NewSymbol(header.sh_info & kSymbolBits);
    } else if (old.name == ".symtab") {
      // It counts the symbols up to the last local one.
      const size_t counted = std::min<size_t>(header.sh_info, symbol_numbers_.size());
      header.sh_info =
          counted - std::count(symbol_numbers_.data(), symbol_numbers_.data() + counted, kDropped);
      section.bytes = std::move(symbols_);
    } else {
      header.sh_info = Lookup(section_numbers_, header.sh_info);
      if (HoldsRelocations(old)) section.bytes = Relocations(old);
      if (absl::StartsWith(old.name, ".nv.info")) section.bytes = Attributes(old.bytes);
      if (old.name == ".nv.callgraph") section.bytes = Calls(old.bytes);
      if (old.name == ".nv.prototype") section.bytes = Prototypes(old.bytes);
    }
  }

  std::string Relocations(const Cubin::Section& section) const {
    std::vector<Elf64_Rela> kept;
    for (Elf64_Rela relocation : ReadRelocations(section)) {
      const uint32_t symbol = NewSymbol(ELF64_R_SYM(relocation.r_info));
      relocation.r_info = ELF64_R_INFO(symbol, ELF64_R_TYPE(relocation.r_info));
      if (symbol != kDropped) kept.push_back(relocation);
    }
    return RelocationBytes(kept, section.header.sh_type == SHT_RELA);
  }

  std::string Attributes(absl::string_view section) const {
    std::string kept;
    for (const Attribute& attribute : ReadAttributes(section).value_or(std::vector<Attribute>())) {
      if (attribute.IsResource() && NewSymbol(attribute.words[0]) == kDropped) continue;
      const size_t words = kept.size() + sizeof(uint32_t);
      kept += section.substr(attribute.offset, attribute.size);
      for (size_t i = 0; i < attribute.SymbolCount(); ++i)
        Put(kept, words + i * sizeof(uint32_t), NewSymbol(attribute.words[i]));
    }
    return kept;
  }

  std::string Calls(absl::string_view graph) const {
    std::string kept;
    for (CallRecord call : ReadArray<CallRecord>(graph)) {
      if (call[0] != 0) call = {NewSymbol(call[0]), NewSymbol(call[1])};
      if (call[0] == 0 || std::ranges::count(call, kDropped) == 0) kept += BytesOf(call);
    }
    return kept;
  }

  std::string Prototypes(absl::string_view section) {
    const absl::string_view names = cubin_.ContentsOf(".strtab");
    std::string kept;
    for (const auto [function, signature] : ReadArray<Prototype>(section)) {
      if (NewSymbol(function) == kDropped) continue;
      const absl::string_view text = UpToNul(absl::ClippedSubstr(names, signature));
      kept += BytesOf(Prototype{NewSymbol(function), AddName(symbol_names_, text)});
    }
    return kept;
  }

  const Cubin& cubin_;
  std::vector<NewSection> sections_;
  std::vector<uint32_t> section_numbers_, symbol_numbers_;  // The new ones, by the old.
  std::string symbols_, symbol_names_{'\0'}, section_names_{'\0'};
};

}  // namespace

std::optional<std::vector<uint32_t>> SectionOwners(const Cubin& cubin) {
  const std::vector<Cubin::Section>& sections = cubin.sections();
  if (sections.empty() || sections.back().index != sections.size()) return std::nullopt;
  std::vector<uint32_t> owners(sections.size() + 1);
  for (const Cubin::Section& section : sections) {
    if (IsCode(section)) {
      const uint32_t symbol = section.header.sh_info & kSymbolBits;
      if (symbol >= cubin.symbols().size() || !IsKernel(cubin.symbols()[symbol]))
        return std::nullopt;
      owners[section.index] = section.index;
    }
  }
  // Relocations come last, as they may be for a kernel's constants.
  for (const bool relocations : {false, true}) {
    for (const Cubin::Section& section : sections) {
      if (IsCode(section) || HoldsRelocations(section) != relocations) continue;
      if (section.name != ".symtab" && section.header.sh_info < owners.size())
        owners[section.index] = owners[section.header.sh_info];
      if (!(owners[section.index] != 0 ? IsKnownKernelSection : IsKnownModuleSection)(section))
        return std::nullopt;
    }
  }
  return owners;
}

std::optional<std::string> KeepKernels(const Cubin& cubin, const std::vector<uint32_t>& owners,
                                       const absl::flat_hash_set<uint32_t>& kernels) {
  return SubsetWriter(cubin, owners, kernels).Write();
}

}  // namespace cudaguard::instrument
