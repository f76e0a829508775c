#include "instrument/binary/cubin_writer.h"

#include <algorithm>
#include <numeric>

#include "base/align.h"
#include "instrument/binary/raw_bytes.h"

// By hand, because libelf takes NVIDIA's own types of empty section for ones with contents.
namespace cudaguard::instrument {
namespace {

constexpr uint64_t kLargestAlignment = 1 << 16;
constexpr uint64_t kUsualOverhead = 192;  // Of a section: its header and padding.

// Shared, global and local memory have a size, but no bytes in the file.
bool TakesRoom(const Elf64_Shdr& header) {
  constexpr uint32_t kGlobal = 0x70000007, kLocal = 0x70000009, kShared = 0x7000000a,
                     kReserved = 0x70000015;
  const uint32_t type = header.sh_type;
  return type != SHT_NULL && type != SHT_NOBITS && type != kGlobal && type != kLocal &&
         type != kShared && type != kReserved;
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
  if (begin > end) {
    segment.p_offset = segment.p_filesz = segment.p_memsz = 0;
    return;
  }
  const uint64_t size = segment.p_filesz != 0 ? end - begin : 0;
  segment.p_memsz += size - segment.p_filesz;
  segment.p_offset = begin;
  segment.p_filesz = size;
}

}  // namespace

std::optional<std::string> WriteSections(const Cubin& cubin, std::vector<NewSection> sections) {
  const absl::string_view file = cubin.bytes();
  Elf64_Ehdr header = cubin.header();
  const uint64_t segment_bytes = header.e_phnum * sizeof(Elf64_Phdr);
  const auto segments = Slice(file, segment_bytes != 0 ? header.e_phoff : 0, segment_bytes);
  if (sections.empty() || cubin.sections().size() + 1 != header.e_shnum || !segments)
    return std::nullopt;
  std::vector<Elf64_Shdr> before(1), after(1);
  uint64_t bytes_in_sections = 0, new_bytes = 0;
  for (const NewSection& section : sections) {
    if (section.original == cubin.header().e_shstrndx) header.e_shstrndx = after.size();
    const Cubin::Section& original = cubin.sections()[section.original - 1];
    before.push_back(original.header);
    after.push_back(section.header);
    new_bytes += section.bytes ? section.bytes->size() : 0;
    bytes_in_sections +=
        (section.bytes ? section.bytes->size() : original.bytes.size()) + kUsualOverhead;
  }
  header.e_shnum = after.size();
  std::vector<size_t> order(sections.size());
  std::iota(order.begin(), order.end(), 1);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return before[i].sh_offset; });

  const uint64_t most_bytes = 2 * (file.size() + new_bytes);
  std::string out(sizeof(header), '\0');
  out.reserve(std::min(bytes_in_sections, most_bytes));
  for (const size_t index : order) {
    Elf64_Shdr& section = after[index];
    const std::optional<std::string> changed = std::move(sections[index - 1].bytes);
    std::optional<absl::string_view> bytes = "";
    if (TakesRoom(section)) {
      bytes = changed ? std::optional<absl::string_view>(*changed)
                      : Slice(file, section.sh_offset, section.sh_size);
      if (bytes) section.sh_size = bytes->size();
    }
    if (!bytes || section.sh_addralign > kLargestAlignment || out.size() > most_bytes)
      return std::nullopt;
    out.resize(section.sh_offset =
                   RoundUp(out.size(), std::max<uint64_t>(section.sh_addralign, 1)));
    out.append(bytes->data(), bytes->size());
  }
  out.resize(header.e_shoff = RoundUp(out.size(), 8));
  for (const Elf64_Shdr& section : after) out += BytesOf(section);
  const uint64_t old_table = std::exchange(header.e_phoff, segments->empty() ? 0 : out.size());
  for (Elf64_Phdr& segment : ReadArray<Elf64_Phdr>(*segments)) {
    if (segment.p_offset == old_table) {
      segment.p_offset = header.e_phoff;
    } else {
      Follow(segment, before, after);
    }
    out += BytesOf(segment);
  }
  Put(out, 0, header);
  return out;
}

std::optional<std::string> WriteCubin(const Cubin& cubin, std::map<size_t, SectionChange> changes) {
  std::vector<NewSection> sections;
  for (const Cubin::Section& original : cubin.sections()) {
    NewSection& section = sections.emplace_back(NewSection{original.index, original.header});
    if (const auto change = changes.extract(original.index)) {
      section.bytes = std::move(change.mapped().bytes);
      section.header.sh_info = change.mapped().info.value_or(section.header.sh_info);
    }
  }
  return WriteSections(cubin, std::move(sections));
}

}  // namespace cudaguard::instrument
