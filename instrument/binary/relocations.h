// Reads and writes a cubin's two kinds of relocations, with addends and without, as one.
#pragma once

#include <string>
#include <vector>

#include "instrument/binary/cubin.h"

namespace cudaguard::instrument {

inline bool HoldsRelocations(const Cubin::Section& section) {
  return section.header.sh_type == SHT_REL || section.header.sh_type == SHT_RELA;
}

std::vector<Elf64_Rela> ReadRelocations(const Cubin::Section& section);

// As the section of that kind stores them.
std::string RelocationBytes(const std::vector<Elf64_Rela>& relocations, bool has_addends);

}  // namespace cudaguard::instrument
