#include "instrument/binary/cubin_lines.h"

#include <elfutils/libdw.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <unordered_map>

#include "instrument/binary/raw_bytes.h"
#include "instrument/binary/relocations.h"

namespace cudaguard::instrument {
namespace {

constexpr absl::string_view kDwarfLines = ".debug_line";

// Every function starts at address 0 of a section of its own, so spread the sections apart.
void Relocate(const Cubin& cubin, const Cubin::Section& table, std::string& copy) {
  for (const Cubin::Section& section : cubin.sections()) {
    if (!HoldsRelocations(section) || section.header.sh_info != table.index) continue;
    for (const Elf64_Rela& relocation : ReadRelocations(section)) {
      const uint64_t symbol_index = ELF64_R_SYM(relocation.r_info);
      const auto in_place = ReadAt<uint64_t>(table.bytes, relocation.r_offset);
      if (symbol_index >= cubin.symbols().size() || !in_place) continue;
      const GElf_Sym& symbol = cubin.symbols()[symbol_index].entry;
      if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      const uint64_t addend = section.header.sh_type == SHT_RELA ? relocation.r_addend : *in_place;
      Put(copy, table.header.sh_offset + relocation.r_offset,
          (uint64_t{symbol.st_shndx} << 32) + symbol.st_value + addend);
    }
  }
}

SourceLocation LocationOf(Dwarf* dwarf, Dwarf_Line* line) {
  SourceLocation location;
  dwarf_lineno(line, &location.line);
  location.file = std::string(absl::NullSafeStringView(dwarf_linesrc(line, nullptr, nullptr)));
  location.function = std::string(absl::NullSafeStringView(dwarf_linefunctionname(dwarf, line)));
  return location;
}

void AddRows(Dwarf* dwarf, Dwarf_Lines* lines, size_t count, LineTable& table) {
  std::unordered_map<Dwarf_Line*, size_t> row_numbers;
  std::vector<std::vector<SourceLocation>> sequence;
  for (size_t row = 0; row < count; ++row) {
    Dwarf_Line* line = dwarf_onesrcline(lines, row);
    row_numbers[line] = row;
    bool ends = false;
    dwarf_lineendsequence(line, &ends);
    if (ends) {
      sequence.clear();
      continue;
    }
    std::vector<SourceLocation> locations = {LocationOf(dwarf, line)};
    // ptxas counts the caller's row from the start of the sequence, and libdw from the table's.
    const auto caller = row_numbers.find(dwarf_linecontext(lines, line));
    if (caller != row_numbers.end() && caller->second < sequence.size() &&
        sequence[caller->second].size() < kMaxInlinedCalls) {
      std::ranges::copy(sequence[caller->second], std::back_inserter(locations));
    }
    Dwarf_Addr address = 0;
    dwarf_lineaddr(line, &address);
    table[address] = sequence.emplace_back(std::move(locations));
  }
}

LineTable ReadRows(Dwarf* dwarf) {
  LineTable table;
  Dwarf_CU* unit = nullptr;
  Dwarf_Lines* lines = nullptr;
  size_t count = 0;
  for (Dwarf_Off offset = 0;
       dwarf_next_lines(dwarf, offset, &offset, &unit, nullptr, nullptr, &lines, &count) == 0;) {
    AddRows(dwarf, lines, count, table);
  }
  return table;
}

LineTable ReadLines(const Cubin& cubin, absl::string_view section_name) {
  const Cubin::Section* table = cubin.FindSection(section_name);
  const Cubin::Section* standard = cubin.FindSection(kDwarfLines);
  if (table == nullptr || standard == nullptr) return {};

  // libdw reads only the standard section, so in a copy that one leads to the wanted table.
  std::string copy = cubin.bytes();
  Relocate(cubin, *table, copy);
  GElf_Shdr header = table->header;
  header.sh_name = standard->header.sh_name;
  Put(copy, cubin.header().e_shoff + standard->index * sizeof(header), header);

  const ElfFile relocated(std::move(copy));
  const std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf(
      dwarf_begin_elf(relocated.handle(), DWARF_C_READ, nullptr), dwarf_end);
  return dwarf != nullptr ? ReadRows(dwarf.get()) : LineTable();
}

}  // namespace

LineTable ReadSourceLines(const Cubin& cubin) { return ReadLines(cubin, kDwarfLines); }

LineTable ReadPtxLines(const Cubin& cubin) { return ReadLines(cubin, ".nv_debug_line_sass"); }

}  // namespace cudaguard::instrument
