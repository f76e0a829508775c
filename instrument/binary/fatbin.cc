#include "instrument/binary/fatbin.h"

#include <lz4.h>
#include <zstd.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/align.h"
#include "instrument/binary/raw_bytes.h"

namespace cudaguard::instrument {
namespace {

struct ContainerHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t entries_size;
};
static_assert(sizeof(ContainerHeader) == kFatbinHeaderBytes);

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t options_offset;  // Of a TextSpan; 0 if there is none.
  uint32_t code_version;
  uint32_t sm;
  uint32_t source_name_offset;
  uint32_t source_name_size;
  uint64_t flags;
  uint64_t obfuscation;
  uint64_t unpacked_size;
};

// Relative to the entry's header.
struct TextSpan {
  uint32_t offset;
  uint32_t size;
};

constexpr uint32_t kMagic = 0xBA55ED50;
constexpr uint16_t kJoinedCubins = 0x100;  // Of nvcc --concat.
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kExactFlag = 0x100000;
constexpr uint64_t kFamilyFlag = 0x200000;
constexpr uint64_t kMostUnpackedBytes = uint64_t{1} << 30;

std::optional<CodeKind> KindOf(const EntryHeader& header) {
  switch (header.kind) {
    case 1:
      return CodeKind::kPtx;
    case 2:
      return CodeKind::kMachineCode;
    case 8:
      return CodeKind::kLinkTimeIr;
    default:
      return std::nullopt;
  }
}

std::optional<Code> ReadEntry(const EntryHeader& header, CodeKind kind, absl::string_view entry) {
  // nvcc names the source file only when it keeps line information.
  Code code{.kind = kind, .sm = header.sm, .may_have_line_info = header.source_name_size != 0};
  if (header.flags & kFamilyFlag) code.portability = Portability::kFamily;
  if (header.flags & kExactFlag) code.portability = Portability::kExact;
  if (header.flags & kLz4Flag) code.compression = Compression::kLz4;
  if (header.flags & kZstdFlag) code.compression = Compression::kZstd;

  const bool compressed = code.compression != Compression::kNone;
  const auto stored =
      Slice(entry, header.header_size, compressed ? header.compressed_size : header.padded_size);
  if (!stored) return std::nullopt;
  code.stored = *stored;
  code.unpacked_size = compressed ? header.unpacked_size : stored->size();

  if (kind == CodeKind::kPtx && header.options_offset != 0) {
    const auto span = ReadAt<TextSpan>(entry, header.options_offset);
    const auto options = span ? Slice(entry, span->offset, span->size) : std::nullopt;
    if (!options) return std::nullopt;
    code.assembler_options = UpToNul(*options);
  }
  return code;
}

std::optional<std::string> Decompress(const Code& code) {
  // The stated size is checked before that much memory is taken: LZ4 gains at most 255 to 1, and
  // a zstd frame repeats the size.
  const absl::string_view stored = code.stored;
  const bool lz4 = code.compression == Compression::kLz4;
  const uint64_t possible =
      lz4 ? stored.size() * 255 : ZSTD_getFrameContentSize(stored.data(), stored.size());
  if (possible == ZSTD_CONTENTSIZE_ERROR ||
      code.unpacked_size > std::min(possible, kMostUnpackedBytes)) {
    return std::nullopt;
  }
  std::string plain(code.unpacked_size, '\0');
  const uint64_t produced =
      lz4 ? LZ4_decompress_safe(stored.data(), plain.data(), static_cast<int>(stored.size()),
                                static_cast<int>(plain.size()))
          : ZSTD_decompress(plain.data(), plain.size(), stored.data(), stored.size());
  if (produced != plain.size()) return std::nullopt;
  return plain;
}

}  // namespace

std::optional<uint64_t> FatbinSize(absl::string_view header) {
  const auto container = ReadAt<ContainerHeader>(header, 0);
  uint64_t size = 0;
  if (!container || container->magic != kMagic || container->header_size != kFatbinHeaderBytes ||
      __builtin_add_overflow(container->entries_size, kFatbinHeaderBytes, &size)) {
    return std::nullopt;
  }
  return size;
}

std::optional<std::vector<Code>> ReadFatbin(absl::string_view bytes) {
  const std::optional<uint64_t> size = FatbinSize(bytes);
  if (!size || *size > bytes.size()) return std::nullopt;
  std::vector<Code> entries;
  for (auto rest = bytes.substr(kFatbinHeaderBytes, *size - kFatbinHeaderBytes); !rest.empty();) {
    const auto header = ReadAt<EntryHeader>(rest, 0);
    if (!header || header->header_size < sizeof(EntryHeader) ||
        !Slice(rest, header->header_size, header->padded_size)) {
      return std::nullopt;
    }
    const absl::string_view entry = rest.substr(0, header->header_size + header->padded_size);
    rest.remove_prefix(entry.size());
    const std::optional<CodeKind> kind = KindOf(*header);
    if (header->kind == kJoinedCubins) return std::vector<Code>();
    if (!kind) continue;
    const std::optional<Code> code = ReadEntry(*header, *kind, entry);
    if (!code) return std::nullopt;
    entries.push_back(*code);
  }
  return entries;
}

std::string FatbinOf(absl::string_view cubin, uint32_t sm) {
  constexpr uint64_t kFor64BitLinux = 0x11;
  const EntryHeader entry = {.kind = 2,
                             .version = 0x101,
                             .header_size = sizeof(EntryHeader),
                             .padded_size = RoundUp(cubin.size(), 8),
                             .code_version = 0x10008,
                             .sm = sm,
                             .flags = kFor64BitLinux};
  const ContainerHeader container = {kMagic, 1, kFatbinHeaderBytes,
                                     sizeof(entry) + entry.padded_size};
  return absl::StrCat(BytesOf(container), BytesOf(entry), cubin,
                      std::string(entry.padded_size - cubin.size(), '\0'));
}

std::optional<std::string> Unpack(const Code& code) {
  std::optional<std::string> plain =
      code.compression == Compression::kNone ? std::string(code.stored) : Decompress(code);
  if (plain && code.kind == CodeKind::kPtx) plain->resize(UpToNul(*plain).size());
  return plain;
}

}  // namespace cudaguard::instrument
