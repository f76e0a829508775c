#include "stacks/imported_call.h"

#include <cstring>
#include <optional>

#include "absl/strings/match.h"
#include "base/elf_file.h"

namespace cudaguard {
namespace {

// Where the x86-64 instruction at `address` leads, if it is `opcode` and a 32-bit distance.
std::optional<uint64_t> TargetOf(const ElfFile& file, uint64_t address, absl::string_view opcode) {
  const absl::string_view code = file.BytesAt(address);
  int32_t distance = 0;
  if (!absl::StartsWith(code, opcode) || code.size() < opcode.size() + sizeof(distance))
    return std::nullopt;
  std::memcpy(&distance, code.data() + opcode.size(), sizeof(distance));
  return address + opcode.size() + sizeof(distance) + distance;
}

}  // namespace

std::string ImportedCallAt(const Frame& caller) {
  const ElfFile file = ElfFile::Open(caller.module);
  // A frame's offset is that of its call's last byte.
  std::optional<uint64_t> slot = TargetOf(file, caller.offset - 5, "\xff\x15");
  if (const std::optional<uint64_t> stub = TargetOf(file, caller.offset - 4, "\xe8")) {
    // The stub's jump, alone or after the marks of indirect branch tracking.
    for (const char* jump :
         {"\xff\x25", "\xf3\x0f\x1e\xfa\xff\x25", "\xf3\x0f\x1e\xfa\xf2\xff\x25"}) {
      if (!slot) slot = TargetOf(file, *stub, jump);
    }
  }
  return slot ? std::string(file.SymbolBoundAt(*slot)) : "";
}

}  // namespace cudaguard
