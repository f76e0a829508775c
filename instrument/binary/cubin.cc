#include "instrument/binary/cubin.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "instrument/binary/raw_bytes.h"

namespace cudaguard::instrument {
namespace {

constexpr int kFirstAbiWithNotes = 8;
constexpr unsigned char kKernelFlag = 0x10;  // In a symbol's st_other.

// A record of .nv.info. Only the sized format has data after it.
struct Attribute {
  uint8_t format;
  uint8_t id;
  uint16_t size;
};
constexpr uint8_t kSizedFormat = 4;
enum AttributeId : uint8_t {
  kParameterBankId = 0x0a,  // The value has the base in its low half, and the size above.
  kFrameSizeId = 0x11,
  kStackSizeId = 0x12,
  kRegisterCountId = 0x2f
};
constexpr uint32_t kUnboundedStack = UINT32_MAX;

struct SymbolValue {
  uint32_t symbol;
  uint32_t value;
};

// A note of .note.nv.tkinfo. The offsets lead into the text that follows it.
struct ToolNote {
  uint32_t version, object_name, tool_name, tool_version, tool_branch, tool_options;
};

std::map<uint32_t, uint32_t> ValuesBySymbol(absl::string_view info, AttributeId id) {
  std::map<uint32_t, uint32_t> values;
  uint64_t offset = 0;
  while (const auto attribute = ReadAt<Attribute>(info, offset)) {
    offset += sizeof(Attribute);
    if (attribute->format != kSizedFormat) continue;
    const auto entry = ReadAt<SymbolValue>(info, offset);
    if (entry && attribute->id == id) values[entry->symbol] = entry->value;
    offset += attribute->size;
  }
  return values;
}

}  // namespace

Cubin::Cubin(std::string bytes) : bytes_(std::move(bytes)) {
  elf_version(EV_CURRENT);
  elf_.reset(elf_memory(bytes_.data(), bytes_.size()));
  size_t names = 0;
  if (gelf_getehdr(elf_.get(), &header_) == nullptr || elf_getshdrstrndx(elf_.get(), &names) != 0) {
    return;
  }
  for (Elf_Scn* raw = nullptr; (raw = elf_nextscn(elf_.get(), raw)) != nullptr;) {
    Section section{.index = elf_ndxscn(raw)};
    if (gelf_getshdr(raw, &section.header) == nullptr) continue;
    section.name = absl::NullSafeStringView(elf_strptr(elf_.get(), names, section.header.sh_name));
    if (section.header.sh_type != SHT_NOBITS) {
      section.bytes = Slice(bytes_, section.header.sh_offset, section.header.sh_size).value_or("");
    }
    sections_.push_back(section);
  }
  if (const Section* table = FindSection(".symtab")) ReadSymbols(*table);
}

void Cubin::ReadSymbols(const Section& table) {
  Elf_Data* data = elf_getdata(elf_getscn(elf_.get(), table.index), nullptr);
  for (GElf_Sym entry; gelf_getsym(data, static_cast<int>(symbols_.size()), &entry) != nullptr;) {
    const char* name = elf_strptr(elf_.get(), table.header.sh_link, entry.st_name);
    symbols_.push_back({absl::NullSafeStringView(name), entry});
  }
}

const Cubin::Section* Cubin::FindSection(absl::string_view name) const {
  const auto found = std::ranges::find(sections_, name, &Section::name);
  return found != sections_.end() ? &*found : nullptr;
}

absl::string_view Cubin::ContentsOf(absl::string_view section_name) const {
  const Section* section = FindSection(section_name);
  return section != nullptr ? section->bytes : "";
}

std::vector<absl::string_view> Cubin::Notes(absl::string_view section_name) const {
  const Section* section = FindSection(section_name);
  if (section == nullptr) return {};
  Elf_Data* data = elf_getdata(elf_getscn(elf_.get(), section->index), nullptr);
  std::vector<absl::string_view> notes;
  GElf_Nhdr note;
  for (size_t next = 0, name = 0, contents = 0;
       (next = gelf_getnote(data, next, &note, &name, &contents)) != 0;) {
    notes.emplace_back(static_cast<const char*>(data->d_buf) + contents, note.n_descsz);
  }
  return notes;
}

uint32_t Cubin::Sm() const {
  return (header_.e_flags >> (header_.e_ident[EI_ABIVERSION] < kFirstAbiWithNotes ? 0 : 8)) & 0xff;
}

uint32_t Cubin::PtxSm() const {
  if (header_.e_ident[EI_ABIVERSION] < kFirstAbiWithNotes) return (header_.e_flags >> 16) & 0xff;
  const std::vector<absl::string_view> notes = Notes(".note.nv.cuinfo");
  return notes.empty() ? 0 : ReadAt<uint16_t>(notes.front(), sizeof(uint16_t)).value_or(0);
}

std::string Cubin::AssemblerOptions() const {
  for (const absl::string_view note : Notes(".note.nv.tkinfo")) {
    const auto tool = ReadAt<ToolNote>(note, 0);
    if (!tool) continue;
    const auto text = [&](uint32_t offset) {
      return UpToNul(absl::ClippedSubstr(note, sizeof(ToolNote) + offset));
    };
    if (absl::StartsWith(text(tool->tool_name), "ptxas")) {
      return std::string(text(tool->tool_options));
    }
  }
  return "";
}

std::map<std::string, KernelResources> Cubin::Kernels() const {
  const absl::string_view info = ContentsOf(".nv.info");
  auto registers = ValuesBySymbol(info, kRegisterCountId);
  auto frames = ValuesBySymbol(info, kFrameSizeId);
  auto stacks = ValuesBySymbol(info, kStackSizeId);
  std::map<std::string, KernelResources> kernels;
  for (uint32_t index = 0; index < symbols_.size(); ++index) {
    const GElf_Sym& entry = symbols_[index].entry;
    if (GELF_ST_TYPE(entry.st_info) == STT_FUNC && (entry.st_other & kKernelFlag) != 0 &&
        entry.st_shndx != SHN_UNDEF) {
      kernels[std::string(symbols_[index].name)] = {
          registers[index], stacks[index] != kUnboundedStack ? stacks[index] : frames[index]};
    }
  }
  for (const Section& section : sections_) {
    absl::string_view name = section.name;
    const bool is_shared = absl::ConsumePrefix(&name, ".nv.shared.");
    if (!is_shared && !absl::ConsumePrefix(&name, ".nv.info.")) continue;
    const auto kernel = kernels.find(std::string(name));
    if (kernel == kernels.end()) continue;
    if (is_shared) {
      kernel->second.static_shared_bytes = section.header.sh_size;
    } else if (const auto banks = ValuesBySymbol(section.bytes, kParameterBankId); !banks.empty()) {
      kernel->second.parameter_base = banks.begin()->second & 0xffff;
    }
  }
  return kernels;
}

std::map<std::string, uint64_t> Cubin::Variables() const {
  std::map<std::string, uint64_t> variables;
  for (const char* name : {".nv.global", ".nv.global.init", ".nv.constant3"}) {
    const Section* section = FindSection(name);
    if (section == nullptr) continue;
    for (const Symbol& symbol : symbols_) {
      if (symbol.entry.st_shndx == section->index && symbol.entry.st_size != 0) {
        variables[std::string(symbol.name)] = symbol.entry.st_size;
      }
    }
  }
  return variables;
}

}  // namespace cudaguard::instrument
