// The records of a cubin's .nv.info sections, which tell the driver about each kernel.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

struct Attribute {
  enum Id : uint8_t {
    kParameterBank = 0x0a,  // A symbol, then the parameters' base and size as 16 bits each.
    kExternals = 0x0f,      // The symbols of the driver's functions that it calls.
    // These four are a symbol and a value.
    kFrameSize = 0x11,
    kStackSize = 0x12,
    kMaxStackSize = 0x23,
    kRegisterCount = 0x2f,
    kMostThreads = 0x05,
    kRequiredThreads = 0x10,
    kParameter = 0x17,
    kParameterBytes = 0x19,
    // These four list the offsets of instructions.
    kExits = 0x1c,
    kGroupInstructions = 0x28,
    kWarpWideInstructions = 0x31,
    kSystemCalls = 0x46,
    kGroupMasks = 0x29,  // One for each of kGroupInstructions.
    kIndirectTargets = 0x34,
    kMbarriers = 0x39,        // Four words for each instruction, of which the first is its offset.
    kUnusedLoadBytes = 0x44,  // Pairs of an instruction's offset and a mask of the used bytes.
  };
  uint8_t id = 0;
  uint16_t value = 0;   // Of a record without words.
  uint64_t offset = 0;  // Of the record, in its section. The value is at 2, the words from 4 on.
  uint32_t size = 0;    // Of the record.
  std::vector<uint32_t> words;

  // Whether it gives a function's registers or stack, as those of the module's own section do.
  bool IsResource() const;
  // How many of its first words are symbols.
  size_t SymbolCount() const;
  // Whether it lists instructions that the driver may change, so that they cannot move.
  bool IsPinning() const;
  // Whether we know that it lists no such.
  bool IsHarmless() const;
};

inline constexpr uint32_t kUnboundedStack = UINT32_MAX;

// Nullopt if the section is damaged.
std::optional<std::vector<Attribute>> ReadAttributes(absl::string_view section);

// Adds words to the section's record with that id, or to a new one. Does nothing if the section is
// damaged or the record would be too long.
void ExtendAttribute(std::string& section, uint8_t id, std::span<const uint32_t> words);

}  // namespace cudaguard::instrument
