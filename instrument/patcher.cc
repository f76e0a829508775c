#include "instrument/patcher.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <future>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/align.h"
#include "instrument/binary/attributes.h"
#include "instrument/binary/cubin_writer.h"
#include "instrument/binary/raw_bytes.h"
#include "instrument/device/abi.h"
#include "instrument/sass/trampolines.h"

namespace cudaguard::instrument {
namespace {

using sass::Instruction;

// Past this, ptxas describes parameters in another way.
constexpr uint32_t kMostParameterBytes = 4352;
constexpr size_t kMostWorkers = 16;

// Attributes that list instructions which the driver may change, and all the others that we know
// to say nothing of the code's layout.
constexpr uint8_t kPinningAttributes[] = {0x1d, 0x25, 0x27, 0x28, 0x31, 0x39, 0x46, 0x47, 0x65};
constexpr uint8_t kHarmlessAttributes[] = {
    0x04, 0x05, 0x0a, 0x0f, 0x10, 0x17, 0x19, 0x1b, 0x1c, 0x1e, 0x29, 0x2a, 0x2b,
    0x2d, 0x2e, 0x34, 0x35, 0x36, 0x37, 0x38, 0x3d, 0x3e, 0x3f, 0x40, 0x41, 0x44,
    0x4a, 0x4c, 0x50, 0x53, 0x54, 0x55, 0x5f, 0x62, 0x66, 0x6b, 0x6d};

template <typename T>
void Put(std::string& bytes, uint64_t offset, T value) {
  if (offset + sizeof(value) <= bytes.size()) std::memcpy(&bytes[offset], &value, sizeof(value));
}

bool StatesBlockSize(const Attribute& attribute) {
  return attribute.words.size() == 3 &&
         (attribute.id == Attribute::kMostThreads || attribute.id == Attribute::kRequiredThreads);
}

struct Job {
  uint32_t symbol = 0;
  const Cubin::Section *text = nullptr, *info = nullptr, *constants = nullptr, *shared = nullptr;
  std::vector<const Cubin::Section*> relocations;
  std::vector<const Attribute*> resources;  // Its records in the module's .nv.info.

  KernelLayout layout;
  bool module_asserts = false;
  uint32_t registers = 0, added_stack_bytes = 0;
  std::string new_text, new_info, new_constants;
};

class KernelPatcher {
 public:
  KernelPatcher(Job& job, const sass::InstructionSet& set, const PatchOptions& options)
      : job_(job), layout_(job.layout) {
    code_.set = &set;
    code_.calls_may_be_asserts = job.module_asserts;
    code_.checks_tensor_copies =
        options.checks_tensor_copies && set.generation == sass::Generation::kHopper;
    code_.always_borrows_predicates =
        options.borrows_predicates && options.borrows_predicates(layout_.name);
  }

  // Returns why not, if the kernel must run unchanged.
  std::string Run() {
    if (job_.text == nullptr || job_.info == nullptr || job_.constants == nullptr)
      return "it is incomplete";
    const absl::string_view text = job_.text->bytes;
    if (text.empty() || text.size() % sizeof(Instruction) != 0) return "its code is damaged";
    code_.native.resize(text.size() / sizeof(Instruction));
    std::memcpy(code_.native.data(), text.data(), text.size());
    code_.instructions.reserve(code_.native.size());
    for (const Instruction native : code_.native) {
      if (!IsKnown(code_.instructions.emplace_back(Canonical(native, *code_.set))))
        return absl::StrFormat("its instruction %#x is not known", native.opcode());
    }
    code_.pinned.resize(code_.instructions.size());
    ReadRelocations();
    if (std::string error = ReadResources(); !error.empty()) return error;
    if (std::string error = ReadOwnAttributes(); !error.empty()) return error;
    const std::optional<sass::CheckPlan> plan = PlanChecks(code_);
    if (!plan) return "it has no registers to spare";
    if (plan->parameter_bytes > code_.parameter_room)
      return "its parameters leave no room for ours";
    std::optional<sass::PatchedCode> patched = WriteChecks(code_, *plan);
    if (!patched) return "it does not set up its stack as ptxas does";
    Finish(*plan, std::move(*patched));
    return "";
  }

 private:
  void Pin(uint64_t offset) {
    if (offset / sizeof(Instruction) < code_.pinned.size())
      code_.pinned[offset / sizeof(Instruction)] = true;
  }

  void ReadRelocations() {
    for (const Cubin::Section* section : job_.relocations) {
      const size_t stride =
          section->header.sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
      for (size_t at = 0; const auto offset = ReadAt<uint64_t>(section->bytes, at); at += stride)
        Pin(*offset);
    }
    code_.relocated = code_.pinned;
  }

  std::string ReadResources() {
    for (const Attribute* resource : job_.resources) {
      if (resource->id == Attribute::kRegisterCount) {
        code_.registers = resource->words[1];
      } else {
        code_.stack_bytes = std::max(code_.stack_bytes, resource->words[1]);
      }
    }
    constexpr uint32_t kLargestStack = 1 << 19;
    if (code_.stack_bytes > kLargestStack) return "its stack has no bound";
    return code_.registers < 4 || code_.registers > sass::kZero ? "its register count is missing"
                                                                : "";
  }

  std::string ReadOwnAttributes() {
    attributes_ = ReadAttributes(job_.info->bytes).value_or(std::vector<Attribute>());
    bool has_bank = false;
    for (const Attribute& attribute : attributes_) {
      const std::vector<uint32_t>& words = attribute.words;
      if (std::ranges::count(kPinningAttributes, attribute.id) != 0) {
        for (const uint32_t word : words) {
          if (word % sizeof(Instruction) == 0 && word != 0) Pin(word);
        }
      } else if (std::ranges::count(kHarmlessAttributes, attribute.id) == 0) {
        return absl::StrFormat("its attribute %#x is not known", attribute.id);
      } else if (attribute.id == Attribute::kParameter && words.size() == 3) {
        layout_.parameters.push_back({words[1] >> 16, words[2] >> 18});
      } else if (attribute.id == Attribute::kParameterBank && words.size() == 2) {
        has_bank = static_cast<int>(words[1] & 0xffff) == code_.set->parameters;
        code_.header_offset = RoundUp(words[1] >> 16, 8);
      } else if (StatesBlockSize(attribute)) {
        code_.most_threads = words[0] * words[1] * words[2];
      } else if (attribute.id == Attribute::kIndirectTargets) {
        for (const uint32_t word : words)
          code_.indirect_targets.push_back(word / sizeof(Instruction));
      } else if (attribute.id == Attribute::kUnusedLoadBytes) {
        for (size_t i = 0; i + 1 < words.size(); i += 2) {
          code_.used_bytes[words[i] / sizeof(Instruction)] = std::bit_width(words[i + 1] & 0xffff);
        }
      }
    }
    if (!has_bank || layout_.parameters.empty()) return "it has no parameters to add ours to";
    std::ranges::sort(layout_.parameters);
    code_.parameter_room = kMostParameterBytes - std::min(kMostParameterBytes, code_.header_offset);
    return "";
  }

  // The driver ignores what the cubin has in bank 0, so our values must be a declared parameter.
  void AddParameter(uint32_t bytes) {
    const auto total = static_cast<uint16_t>(code_.header_offset + bytes);
    std::string& info = job_.new_info = std::string(job_.info->bytes);
    uint64_t first_parameter = info.size();
    for (const Attribute& attribute : attributes_) {
      if (attribute.id == Attribute::kParameterBytes) Put(info, attribute.offset + 2, total);
      if (attribute.id == Attribute::kParameterBank) Put(info, attribute.offset + 10, total);
      if (attribute.id == Attribute::kParameter)
        first_parameter = std::min(first_parameter, attribute.offset);
    }
    constexpr uint32_t kHead = 12 << 16 | Attribute::kParameter << 8 | 4, kInBank = 0x1f000;
    const std::array<uint32_t, 4> record = {
        kHead, 0, code_.header_offset << 16 | static_cast<uint32_t>(layout_.parameters.size()),
        bytes << 18 | kInBank};
    info.insert(first_parameter, std::string(BytesOf(record)));
    job_.new_constants = std::string(job_.constants->bytes);
    job_.new_constants.resize(code_.set->parameters + total);
  }

  void FindTraits(const sass::CheckPlan& plan) {
    layout_.root_traits.resize(plan.root_offsets.size());
    for (const sass::Check& check : plan.checks) {
      const sass::Access& access = check.query.access;
      if (access.space == Space::kShared) continue;
      const int64_t result = code_.instructions[check.subject][sass::kResult];
      const int opcode = code_.instructions[check.subject].opcode();
      const bool reads = !access.writes || (access.is_atomic && result != sass::kZero &&
                                            opcode != sass::kRedg && opcode != sass::kRedgFloat);
      const int traits = (access.writes ? access.is_ordered ? kOrderedWrite : kPlainWrite : 0) |
                         (reads ? access.is_ordered ? kPolls : kPlainRead : 0);
      if (check.query.root_count == 0) layout_.other_traits |= traits;
      for (int i = 0; i < check.query.root_count; ++i)
        layout_.root_traits[check.query.first_root + i] |= traits;
    }
  }

  void Finish(const sass::CheckPlan& plan, sass::PatchedCode patched) {
    AddParameter(plan.parameter_bytes);
    job_.new_text.assign(reinterpret_cast<const char*>(patched.instructions.data()),
                         patched.instructions.size() * sizeof(Instruction));
    job_.registers = plan.registers;
    job_.added_stack_bytes = patched.added_stack_bytes;
    layout_.header_offset = code_.header_offset;
    layout_.root_offsets = plan.root_offsets;
    layout_.unchecked_instructions += plan.unchecked_instructions;
    FindTraits(plan);
    layout_.uses_table = plan.cache_count != 0;
    const uint64_t shared = job_.shared != nullptr ? job_.shared->header.sh_size : 0;
    layout_.patches = {plan.windows, std::move(patched.sites),
                       static_cast<uint32_t>(job_.text->index),
                       static_cast<uint32_t>(code_.set->shared_start),
                       static_cast<uint32_t>(std::max<uint64_t>(shared, code_.set->shared_start))};
  }

  Job& job_;
  KernelLayout& layout_;
  sass::KernelCode code_;
  std::vector<Attribute> attributes_;
};

bool IsResource(const Attribute& attribute) {
  return attribute.words.size() == 2 &&
         (attribute.id == Attribute::kRegisterCount || attribute.id == Attribute::kFrameSize ||
          attribute.id == Attribute::kStackSize || attribute.id == Attribute::kMaxStackSize);
}

// The functions that have a section of their own run unchecked.
bool MayCallOthers(const Job& job, const Cubin& cubin) {
  for (const Cubin::Section* section : job.relocations) {
    const size_t stride =
        section->header.sh_type == SHT_RELA ? sizeof(Elf64_Rela) : sizeof(Elf64_Rel);
    for (size_t at = 0; const auto relocation = ReadAt<Elf64_Rel>(section->bytes, at);
         at += stride) {
      const size_t index = ELF64_R_SYM(relocation->r_info);
      if (index >= cubin.symbols().size()) continue;
      const GElf_Sym& symbol = cubin.symbols()[index].entry;
      if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
          symbol.st_shndx != job.text->index)
        return true;
    }
  }
  return false;
}

std::vector<Job> FindJobs(const Cubin& cubin, const std::vector<Attribute>& resources,
                          const PatchOptions& options) {
  absl::flat_hash_map<absl::string_view, const Cubin::Section*> sections;
  for (const Cubin::Section& section : cubin.sections()) sections[section.name] = &section;
  absl::flat_hash_map<uint32_t, std::vector<const Attribute*>> by_symbol;
  for (const Attribute& attribute : resources) {
    if (IsResource(attribute)) by_symbol[attribute.words[0]].push_back(&attribute);
  }
  // Where calls may go to the program's own functions, telling of each would be too slow.
  const auto is_assert = [](const Cubin::Symbol& symbol) { return symbol.name == "__assertfail"; };
  const auto has_own_section = [&](const Cubin::Symbol& symbol) {
    return GELF_ST_TYPE(symbol.entry.st_info) == STT_FUNC && !IsKernel(symbol) &&
           sections.contains(absl::StrCat(".text.", symbol.name));
  };
  const bool asserts = std::ranges::any_of(cubin.symbols(), is_assert) &&
                       std::ranges::none_of(cubin.symbols(), has_own_section);
  std::vector<Job> jobs;
  for (uint32_t index = 0; index < cubin.symbols().size(); ++index) {
    const Cubin::Symbol& symbol = cubin.symbols()[index];
    if (!IsKernel(symbol) ||
        (options.wants_kernel && !options.wants_kernel(std::string(symbol.name))))
      continue;
    const auto find = [&](absl::string_view prefix) {
      const auto found = sections.find(absl::StrCat(prefix, symbol.name));
      return found != sections.end() ? found->second : nullptr;
    };
    Job& job = jobs.emplace_back(Job{index,
                                     find(".text."),
                                     find(".nv.info."),
                                     find(".nv.constant0."),
                                     find(".nv.shared."),
                                     {find(".rel.text."), find(".rela.text.")},
                                     by_symbol[index]});
    std::erase(job.relocations, nullptr);
    job.module_asserts = asserts;
    job.layout.name = std::string(symbol.name);
    job.layout.unchecked_instructions = job.text != nullptr && MayCallOthers(job, cubin);
  }
  return jobs;
}

void RunInParallel(std::vector<Job>& jobs, const sass::InstructionSet& set,
                   const PatchOptions& options) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = 0; (i = next++) < jobs.size();)
      jobs[i].layout.skipped_because = KernelPatcher(jobs[i], set, options).Run();
  };
  constexpr size_t kJobsWorthAThread = 8;
  const size_t threads = std::min<size_t>(
      {std::thread::hardware_concurrency(), kMostWorkers, jobs.size() / kJobsWorthAThread});
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < threads; ++i) helpers.push_back(std::async(work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
}

void Apply(Job& job, std::map<size_t, SectionChange>& changes, std::string& info,
           std::string& symbols) {
  for (const Attribute* resource : job.resources) {
    const bool is_count = resource->id == Attribute::kRegisterCount;
    Put<uint32_t>(info, resource->offset + 8,
                  is_count ? job.registers : resource->words[1] + job.added_stack_bytes);
  }
  Put<uint64_t>(symbols, job.symbol * sizeof(Elf64_Sym) + offsetof(Elf64_Sym, st_size),
                job.new_text.size());
  // Older toolkits repeat the register count in the top byte.
  const uint32_t old = job.text->header.sh_info;
  changes[job.text->index] = {std::move(job.new_text),
                              old >> 24 != 0 ? (old & 0xff'ffff) | job.registers << 24 : old};
  changes[job.info->index] = {std::move(job.new_info)};
  changes[job.constants->index] = {std::move(job.new_constants)};
}

}  // namespace

PatchedModule Patch(const Cubin& cubin, const PatchOptions& options) {
  const Cubin::Section* info = cubin.FindSection(".nv.info");
  const Cubin::Section* symbols = cubin.FindSection(".symtab");
  const auto resources = info != nullptr ? ReadAttributes(info->bytes) : std::nullopt;
  const sass::InstructionSet* set = sass::FindInstructionSet(cubin.Sm());
  if (set == nullptr) return {.error = "its instruction set is not known"};
  if (!resources || symbols == nullptr || cubin.header().e_type != ET_EXEC)
    return {.error = "it is damaged or not linked"};
  if (std::ranges::any_of(cubin.symbols(), LaunchesFromDevice))
    return {.error = "it launches kernels from the device"};
  std::vector<Job> jobs = FindJobs(cubin, *resources, options);
  RunInParallel(jobs, *set, options);

  PatchedModule module;
  std::map<size_t, SectionChange> changes = {{info->index, {std::string(info->bytes)}},
                                             {symbols->index, {std::string(symbols->bytes)}}};
  for (Job& job : jobs) {
    if (job.layout.skipped_because.empty())
      Apply(job, changes, changes[info->index].bytes, changes[symbols->index].bytes);
    module.kernels.push_back(std::move(job.layout));
  }
  std::optional<std::string> bytes = WriteCubin(cubin, std::move(changes));
  if (!bytes) return {.error = "it is damaged"};
  module.cubin = std::move(*bytes);
  return module;
}

}  // namespace cudaguard::instrument
