// Reads the fatbin container, in which nvcc stores one program for several architectures.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

enum class CodeKind : uint8_t { kPtx, kMachineCode, kLinkTimeIr };
enum class Compression : uint8_t { kNone, kLz4, kZstd };

// Which GPUs besides its own the code suits, least specific first: sm_100, sm_100f, sm_100a.
enum class Portability : uint8_t { kPortable, kFamily, kExact };

// The program in one form for one architecture. It points into the bytes it was read from.
struct Code {
  CodeKind kind = CodeKind::kPtx;
  uint32_t sm = 0;  // 90 for compute capability 9.0; 0 outside a container, where it is not stated.
  Portability portability = Portability::kPortable;
  bool may_have_line_info = true;
  absl::string_view assembler_options;
  Compression compression = Compression::kNone;
  uint64_t unpacked_size = 0;
  absl::string_view stored;
};

inline constexpr uint64_t kFatbinHeaderBytes = 16;

// The whole container's size, if `header` is the start of one.
std::optional<uint64_t> FatbinSize(absl::string_view header);

// Nullopt if the container is malformed. Entries of unknown kinds are left out, and so is all else
// beside one that joins several cubins, as that may hold what the driver runs.
std::optional<std::vector<Code>> ReadFatbin(absl::string_view bytes);

// A container with only that machine code.
std::string FatbinOf(absl::string_view cubin, uint32_t sm);

// Nullopt if the data is damaged. PTX comes without the NULs that end it.
std::optional<std::string> Unpack(const Code& code);

}  // namespace cudaguard::instrument
