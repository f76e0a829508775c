#include "instrument/binary/image.h"

#include <elf.h>
#include <fatbinary_section.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "base/readable.h"
#include "instrument/binary/raw_bytes.h"

namespace cudaguard::instrument {
namespace {

// Empty if they cannot be read.
absl::string_view BytesAt(const void* address, uint64_t size) {
  // Where a sandbox forbids the test, we trust the image as the driver does.
  if (size == 0 || !IsReadable(address, size).value_or(true)) return "";
  return {static_cast<const char*>(address), size};
}

// A cubin ends with its section and program headers.
uint64_t ElfSize(absl::string_view header) {
  const auto elf = ReadAt<Elf64_Ehdr>(header, 0);
  if (!elf) return 0;
  return std::max(elf->e_shoff + uint64_t{elf->e_shnum} * elf->e_shentsize,
                  elf->e_phoff + uint64_t{elf->e_phnum} * elf->e_phentsize);
}

std::optional<Alternatives> ReadAlternativesAt(const void* address) {
  const absl::string_view header = BytesAt(address, kFatbinHeaderBytes);
  if (header.empty()) return std::nullopt;
  if (const auto size = FatbinSize(header)) return ReadFatbin(BytesAt(address, *size));
  if (absl::StartsWith(header, ELFMAG)) {
    return ReadAlternatives(BytesAt(address, ElfSize(BytesAt(address, sizeof(Elf64_Ehdr)))));
  }
  return ReadAlternatives(static_cast<const char*>(address));
}

}  // namespace

std::optional<Alternatives> ReadAlternatives(absl::string_view bytes) {
  if (FatbinSize(bytes)) return ReadFatbin(bytes);
  Code code{.kind = CodeKind::kMachineCode, .stored = bytes};
  if (absl::StartsWith(bytes, ELFMAG)) {
    const auto elf = ReadAt<Elf64_Ehdr>(bytes, 0);
    if (!elf || elf->e_machine != EM_CUDA) return std::nullopt;
  } else {
    code = {.kind = CodeKind::kPtx, .stored = UpToNul(bytes)};
    if (!absl::StrContains(code.stored, ".target")) return std::nullopt;
  }
  code.unpacked_size = code.stored.size();
  return Alternatives{code};
}

std::optional<Image> ReadImageAt(const void* address) {
  const auto wrapper =
      ReadAt<__fatBinC_Wrapper_t>(BytesAt(address, sizeof(__fatBinC_Wrapper_t)), 0);
  const bool wrapped = wrapper && wrapper->magic == FATBINC_MAGIC;
  auto program = ReadAlternativesAt(wrapped ? wrapper->data : address);
  if (!program) return std::nullopt;
  Image image{.program = std::move(*program)};
  if (!wrapped || wrapper->version != FATBINC_LINK_VERSION) return image;

  for (auto* slot = static_cast<void* const*>(wrapper->filename_or_fatbins); slot != nullptr;
       ++slot) {
    const auto container = ReadAt<const void*>(BytesAt(slot, sizeof(*slot)), 0);
    if (!container) return std::nullopt;
    if (*container == nullptr) break;
    auto object = ReadAlternativesAt(*container);
    if (!object) return std::nullopt;
    image.objects.push_back(std::move(*object));
  }
  return image;
}

}  // namespace cudaguard::instrument
