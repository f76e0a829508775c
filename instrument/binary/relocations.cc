#include "instrument/binary/relocations.h"

#include "instrument/binary/raw_bytes.h"

namespace cudaguard::instrument {

std::vector<Elf64_Rela> ReadRelocations(const Cubin::Section& section) {
  if (section.header.sh_type == SHT_RELA) return ReadArray<Elf64_Rela>(section.bytes);
  std::vector<Elf64_Rela> relocations;
  for (const Elf64_Rel& relocation : ReadArray<Elf64_Rel>(section.bytes))
    relocations.push_back({relocation.r_offset, relocation.r_info, 0});
  return relocations;
}

std::string RelocationBytes(const std::vector<Elf64_Rela>& relocations, bool has_addends) {
  std::string bytes;
  for (const Elf64_Rela& relocation : relocations)
    bytes += BytesOf(relocation).substr(0, has_addends ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel));
  return bytes;
}

}  // namespace cudaguard::instrument
