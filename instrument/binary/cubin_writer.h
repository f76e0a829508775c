// Writes a cubin again with other contents in some sections.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "instrument/binary/cubin.h"

namespace cudaguard::instrument {

struct SectionChange {
  std::string bytes;
  std::optional<uint32_t> info;  // The header's sh_info.
};

// `changes` is by section index, and is used up. Nullopt if the cubin is damaged.
std::optional<std::string> WriteCubin(const Cubin& cubin, std::map<size_t, SectionChange> changes);

}  // namespace cudaguard::instrument
