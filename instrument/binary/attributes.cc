#include "instrument/binary/attributes.h"

#include <algorithm>

#include "instrument/binary/raw_bytes.h"

namespace cudaguard::instrument {
namespace {

struct Head {
  uint8_t format, id;
  uint16_t size_or_value;
};
constexpr uint8_t kHasData = 4;

}  // namespace

bool Attribute::IsResource() const {
  return words.size() == 2 &&
         (id == kRegisterCount || id == kFrameSize || id == kStackSize || id == kMaxStackSize);
}

size_t Attribute::SymbolCount() const {
  if (id == kExternals) return words.size();
  return IsResource() || (id == kParameterBank && !words.empty()) ? 1 : 0;
}

bool Attribute::IsPinning() const {
  constexpr uint8_t kIds[] = {0x1d, 0x25, 0x27, 0x28, 0x31, 0x39, 0x46, 0x47, 0x65};
  return std::ranges::count(kIds, id) != 0;
}

bool Attribute::IsHarmless() const {
  constexpr uint8_t kIds[] = {0x04, 0x05, 0x0a, 0x0f, 0x10, 0x17, 0x19, 0x1b, 0x1c, 0x1e,
                              0x29, 0x2a, 0x2b, 0x2d, 0x2e, 0x34, 0x35, 0x36, 0x37, 0x38,
                              0x3d, 0x3e, 0x3f, 0x40, 0x41, 0x44, 0x4a, 0x4c, 0x50, 0x53,
                              0x54, 0x55, 0x5f, 0x62, 0x66, 0x6b, 0x6d};
  return std::ranges::count(kIds, id) != 0;
}

std::optional<std::vector<Attribute>> ReadAttributes(absl::string_view section) {
  std::vector<Attribute> attributes;
  for (uint64_t offset = 0; const auto head = ReadAt<Head>(section, offset);) {
    Attribute& attribute =
        attributes.emplace_back(Attribute{head->id, head->size_or_value, offset, sizeof(Head)});
    offset += sizeof(Head);
    if (head->format != kHasData) continue;
    const auto data = Slice(section, offset, head->size_or_value);
    if (!data) return std::nullopt;
    attribute.words = ReadArray<uint32_t>(*data);
    attribute.size += data->size();
    offset += data->size();
  }
  return attributes;
}

void ExtendAttribute(std::string& section, uint8_t id, std::span<const uint32_t> words) {
  const std::optional<std::vector<Attribute>> attributes = ReadAttributes(section);
  if (!attributes) return;
  const auto found = std::ranges::find(*attributes, id, &Attribute::id);
  const bool is_new = found == attributes->end();
  const size_t at = is_new ? section.size() : found->offset;
  const size_t old_size = is_new ? 0 : found->words.size() * sizeof(uint32_t);
  if (old_size + words.size_bytes() > UINT16_MAX) return;
  const Head head{kHasData, id, static_cast<uint16_t>(old_size + words.size_bytes())};
  section.replace(at, sizeof(head), BytesOf(head));
  section.insert(at + sizeof(head) + old_size, reinterpret_cast<const char*>(words.data()),
                 words.size_bytes());
}

}  // namespace cudaguard::instrument
