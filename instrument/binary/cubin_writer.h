// Writes a cubin again with fewer sections, or other contents in some.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "instrument/binary/cubin.h"

namespace cudaguard::instrument {

struct NewSection {
  size_t original = 0;  // Its index in the cubin.
  Elf64_Shdr header{};
  std::optional<std::string> bytes;  // If they are not the original's.
};

// `sections` are all but the null one, in the order of the originals. Nullopt if the cubin is
// damaged.
std::optional<std::string> WriteSections(const Cubin& cubin, std::vector<NewSection> sections);

struct SectionChange {
  std::string bytes;
  std::optional<uint32_t> info;  // The header's sh_info.
};

// The same with all sections. `changes` is by their index.
std::optional<std::string> WriteCubin(const Cubin& cubin, std::map<size_t, SectionChange> changes);

}  // namespace cudaguard::instrument
