// The records of a cubin's .nv.info sections, which tell the driver about each kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

struct Attribute {
  enum Id : uint8_t {
    kParameterBank = 0x0a,  // A symbol, then the parameters' base and size as 16 bits each.
    // These four are a symbol and a value.
    kFrameSize = 0x11,
    kStackSize = 0x12,
    kMaxStackSize = 0x23,
    kRegisterCount = 0x2f,
    kMostThreads = 0x05,
    kRequiredThreads = 0x10,
    kParameter = 0x17,
    kParameterBytes = 0x19,
    kIndirectTargets = 0x34,
    kUnusedLoadBytes = 0x44,  // Pairs of an instruction's offset and a mask of the used bytes.
  };
  uint8_t id = 0;
  uint16_t value = 0;   // Of a record without words.
  uint64_t offset = 0;  // Of the record, in its section. The value is at 2, the words from 4 on.
  std::vector<uint32_t> words;
};

inline constexpr uint32_t kUnboundedStack = UINT32_MAX;

// Nullopt if the section is damaged.
std::optional<std::vector<Attribute>> ReadAttributes(absl::string_view section);

}  // namespace cudaguard::instrument
