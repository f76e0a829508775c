#include "instrument/binary/cubin_writer.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/align.h"
#include "instrument/binary/raw_bytes.h"

// By hand, because libelf takes NVIDIA's own types of empty section for ones with contents.
namespace cudaguard::instrument {
namespace {

constexpr uint64_t kLargestAlignment = 1 << 16;

// Shared, global and local memory have a size, but no bytes in the file.
bool TakesRoom(const Elf64_Shdr& header) {
  constexpr uint32_t kGlobal = 0x70000007, kLocal = 0x70000009, kShared = 0x7000000a,
                     kReserved = 0x70000015;
  const uint32_t type = header.sh_type;
  return type != SHT_NULL && type != SHT_NOBITS && type != kGlobal && type != kLocal &&
         type != kShared && type != kReserved;
}

template <typename Header>
std::optional<std::vector<Header>> ReadTable(absl::string_view file, uint64_t offset,
                                             uint64_t count) {
  std::vector<Header> table;
  for (uint64_t i = 0; i < count; ++i) {
    const auto header = ReadAt<Header>(file, offset + i * sizeof(Header));
    if (!header) return std::nullopt;
    table.push_back(*header);
  }
  return table;
}

// Has the segment span the same sections as before.
void Follow(Elf64_Phdr& segment, const std::vector<Elf64_Shdr>& before,
            const std::vector<Elf64_Shdr>& after) {
  uint64_t begin = UINT64_MAX, end = 0;
  for (size_t i = 0; i < before.size(); ++i) {
    const uint64_t size = TakesRoom(before[i]) ? before[i].sh_size : 0;
    if ((before[i].sh_flags & SHF_ALLOC) == 0 || (size == 0) != (segment.p_filesz == 0) ||
        before[i].sh_offset < segment.p_offset ||
        before[i].sh_offset + size > segment.p_offset + segment.p_filesz) {
      continue;
    }
    begin = std::min(begin, after[i].sh_offset);
    end = std::max(end, after[i].sh_offset + (size != 0 ? after[i].sh_size : 0));
  }
  if (begin > end) return;
  const uint64_t size = segment.p_filesz != 0 ? end - begin : 0;
  segment.p_memsz += size - segment.p_filesz;
  segment.p_offset = begin;
  segment.p_filesz = size;
}

}  // namespace

std::optional<std::string> WriteCubin(const Cubin& cubin, std::map<size_t, SectionChange> changes) {
  const absl::string_view file = cubin.bytes();
  Elf64_Ehdr header = cubin.header();
  const auto before = ReadTable<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
  auto segments = ReadTable<Elf64_Phdr>(file, header.e_phoff, header.e_phnum);
  if (!before || before->empty() || !segments) return std::nullopt;
  std::vector<Elf64_Shdr> after = *before;
  std::vector<size_t> order(after.size() - 1);
  std::iota(order.begin(), order.end(), 1);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return after[i].sh_offset; });

  size_t most_bytes = file.size();
  for (const auto& [index, change] : changes) most_bytes += change.bytes.size();
  std::string out(sizeof(header), '\0');
  out.reserve(most_bytes);
  for (const size_t index : order) {
    Elf64_Shdr& section = after[index];
    if (section.sh_addralign > kLargestAlignment) return std::nullopt;
    std::optional<absl::string_view> bytes =
        TakesRoom(section) ? Slice(file, section.sh_offset, section.sh_size) : "";
    const auto change = changes.extract(index);
    if (change) {
      bytes = change.mapped().bytes;
      section.sh_size = bytes->size();
      section.sh_info = change.mapped().info.value_or(section.sh_info);
    }
    if (!bytes || out.size() > 2 * most_bytes) return std::nullopt;
    out.resize(section.sh_offset =
                   RoundUp(out.size(), std::max<uint64_t>(section.sh_addralign, 1)));
    out.append(bytes->data(), bytes->size());
  }
  out.resize(header.e_shoff = RoundUp(out.size(), 8));
  for (const Elf64_Shdr& section : after) out += BytesOf(section);
  const uint64_t old_table = std::exchange(header.e_phoff, segments->empty() ? 0 : out.size());
  for (Elf64_Phdr& segment : *segments) {
    if (segment.p_offset == old_table) {
      segment.p_offset = header.e_phoff;
    } else {
      Follow(segment, *before, after);
    }
    out += BytesOf(segment);
  }
  std::memcpy(out.data(), &header, sizeof(header));
  return out;
}

}  // namespace cudaguard::instrument
