#include "instrument/binary/cubin.h"

#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "instrument/binary/attributes.h"
#include "instrument/binary/raw_bytes.h"

namespace cudaguard::instrument {
namespace {

constexpr int kFirstAbiWithNotes = 8;
constexpr unsigned char kKernelFlag = 0x10;  // In a symbol's st_other.

// A note of .note.nv.tkinfo. The offsets lead into the text that follows it.
struct ToolNote {
  uint32_t version, object_name, tool_name, tool_version, tool_branch, tool_options;
};

std::map<uint32_t, uint32_t> ValuesBySymbol(absl::string_view info, Attribute::Id id) {
  std::map<uint32_t, uint32_t> values;
  for (const Attribute& attribute : ReadAttributes(info).value_or(std::vector<Attribute>())) {
    if (attribute.id == id && attribute.words.size() >= 2)
      values[attribute.words[0]] = attribute.words[1];
  }
  return values;
}

}  // namespace

bool LaunchesFromDevice(const Cubin::Symbol& symbol) {
  return absl::StartsWith(symbol.name, "cudaLaunchDevice") ||
         absl::StartsWith(symbol.name, "__cudaCDP2LaunchDevice");
}

bool IsKernel(const Cubin::Symbol& symbol) {
  const GElf_Sym& entry = symbol.entry;
  return GELF_ST_TYPE(entry.st_info) == STT_FUNC && (entry.st_other & kKernelFlag) != 0 &&
         entry.st_shndx != SHN_UNDEF;
}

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
  auto registers = ValuesBySymbol(info, Attribute::kRegisterCount);
  auto frames = ValuesBySymbol(info, Attribute::kFrameSize);
  auto stacks = ValuesBySymbol(info, Attribute::kStackSize);
  std::map<std::string, KernelResources> kernels;
  for (uint32_t index = 0; index < symbols_.size(); ++index) {
    if (IsKernel(symbols_[index])) {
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
    } else if (const auto banks = ValuesBySymbol(section.bytes, Attribute::kParameterBank);
               !banks.empty()) {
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
