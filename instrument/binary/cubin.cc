#include "instrument/binary/cubin.h"

#include <utility>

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

Cubin::Cubin(std::string bytes) : ElfFile(std::move(bytes)), symbols_(ReadSymbols()) {}

uint32_t Cubin::Sm() const {
  return (header().e_flags >> (header().e_ident[EI_ABIVERSION] < kFirstAbiWithNotes ? 0 : 8)) &
         0xff;
}

uint32_t Cubin::PtxSm() const {
  if (header().e_ident[EI_ABIVERSION] < kFirstAbiWithNotes) return (header().e_flags >> 16) & 0xff;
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
  for (const Section& section : sections()) {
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
