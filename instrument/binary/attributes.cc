#include "instrument/binary/attributes.h"

#include <cstring>

#include "instrument/binary/raw_bytes.h"

namespace cudaguard::instrument {

std::optional<std::vector<Attribute>> ReadAttributes(absl::string_view section) {
  struct Head {
    uint8_t format, id;
    uint16_t size_or_value;
  };
  constexpr uint8_t kHasData = 4;
  std::vector<Attribute> attributes;
  for (uint64_t offset = 0; const auto head = ReadAt<Head>(section, offset);) {
    Attribute& attribute =
        attributes.emplace_back(Attribute{head->id, head->size_or_value, offset});
    offset += sizeof(Head);
    if (head->format != kHasData) continue;
    const auto data = Slice(section, offset, head->size_or_value);
    if (!data) return std::nullopt;
    attribute.words.resize(data->size() / 4);
    if (data->size() >= 4) std::memcpy(attribute.words.data(), data->data(), data->size() / 4 * 4);
    offset += data->size();
  }
  return attributes;
}

}  // namespace cudaguard::instrument
