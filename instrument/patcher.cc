#include "instrument/patcher.h"

#include <algorithm>
#include <atomic>
#include <bit>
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
#include "instrument/binary/relocations.h"
#include "instrument/device/abi.h"
#include "instrument/sass/callee_copies.h"
#include "instrument/sass/trampolines.h"

namespace cudaguard::instrument {
namespace {

using sass::Instruction;

// Past this, ptxas describes parameters in another way.
constexpr uint32_t kMostParameterBytes = 4352;
constexpr size_t kMostWorkers = 16;
constexpr size_t kMbarrierWords = 4;
// For copies of called functions.
constexpr size_t kMostCopiedPerKernel = 512 << 10, kMostCopiedPerModule = 256 << 20;

bool StatesBlockSize(const Attribute& attribute) {
  return attribute.words.size() == 3 &&
         (attribute.id == Attribute::kMostThreads || attribute.id == Attribute::kRequiredThreads);
}

bool ListsMbarriers(const Attribute& attribute) {
  return attribute.id == Attribute::kMbarriers && attribute.words.size() % kMbarrierWords == 0;
}

struct ModuleFacts {
  const sass::InstructionSet& set;
  sass::FunctionsBySymbol functions;  // Those with sections of their own, but for kernels.
  size_t most_copied_bytes = 0;       // Of them, into one kernel.
  bool asserts = false;
};

struct Job {
  uint32_t symbol = 0;
  sass::FunctionSections sections;
  const Cubin::Section *constants = nullptr, *shared = nullptr;
  std::vector<const Attribute*> resources;  // Its records in the module's .nv.info.

  KernelLayout layout;
  uint32_t registers = 0, added_stack_bytes = 0;
  std::map<size_t, SectionChange> changes;  // To its own sections.
};

class KernelPatcher {
 public:
  KernelPatcher(Job& job, const ModuleFacts& module, const PatchOptions& options)
      : job_(job), module_(module), layout_(job.layout) {
    code_.set = &module.set;
    if (options.shortage_of) code_.shortage = options.shortage_of(layout_.name);
  }

  // Returns why not, if the kernel must run unchanged.
  std::string Run() {
    if (job_.sections.text == nullptr || job_.sections.info == nullptr || job_.constants == nullptr)
      return "it is incomplete";
    joined_ = JoinCallees(job_.symbol, job_.sections, module_.functions, module_.set,
                          module_.most_copied_bytes);
    const absl::string_view text = joined_.text;
    if (text.empty() || text.size() % sizeof(Instruction) != 0) return "its code is damaged";
    code_.native = ReadArray<Instruction>(text);
    code_.instructions.reserve(code_.native.size());
    for (const Instruction native : code_.native) {
      if (!IsKnown(code_.instructions.emplace_back(Canonical(native, *code_.set))))
        return absl::StrFormat("its instruction %#x is not known", native.opcode());
    }
    code_.pinned.resize(code_.instructions.size());
    PinRelocated();
    NoteCalls();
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

  void PinListed(const Attribute& attribute) {
    const bool lists_mbarriers = ListsMbarriers(attribute);
    for (size_t i = 0; i < attribute.words.size(); i += lists_mbarriers ? kMbarrierWords : 1) {
      const uint32_t offset = attribute.words[i];
      if (offset % sizeof(Instruction) != 0 || offset == 0) continue;
      Pin(offset);
      if (lists_mbarriers) code_.listed_mbarriers.insert(offset / sizeof(Instruction));
    }
  }

  void ListMovedMbarriers(const std::map<uint32_t, uint32_t>& moved) {
    for (const Attribute& attribute : attributes_) {
      for (size_t i = 0; ListsMbarriers(attribute) && i < attribute.words.size();
           i += kMbarrierWords) {
        if (const auto place = moved.find(attribute.words[i] / sizeof(Instruction));
            place != moved.end()) {
          Put<uint32_t>(joined_.info, attribute.offset + (i + 1) * sizeof(uint32_t),
                        place->second * sizeof(Instruction));
        }
      }
    }
  }

  void PinRelocated() {
    for (const auto& relocations : joined_.relocations) {
      for (const Elf64_Rela& relocation : relocations) Pin(relocation.r_offset);
    }
    code_.relocated = code_.pinned;
  }

  void NoteCalls() {
    const auto calls_through_pointer = [](Instruction instruction) {
      return instruction.opcode() == sass::kCallAbsolute &&
             instruction[sass::kForm] != sass::Source::kNumber;
    };
    const bool may_call_originals =
        joined_.calls_originals || (!module_.functions.empty() &&
                                    std::ranges::any_of(code_.instructions, calls_through_pointer));
    layout_.unchecked_instructions = may_call_originals;
    // Where calls may go to the program's own functions, telling of each would be too slow.
    code_.calls_may_be_asserts = module_.asserts && !may_call_originals;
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
    attributes_ = ReadAttributes(joined_.info).value_or(std::vector<Attribute>());
    bool has_bank = false;
    for (const Attribute& attribute : attributes_) {
      const std::vector<uint32_t>& words = attribute.words;
      if (attribute.IsPinning()) {
        PinListed(attribute);
      } else if (!attribute.IsHarmless()) {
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
    std::string& info = job_.changes[job_.sections.info->index].bytes = std::move(joined_.info);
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
    std::string& constants = job_.changes[job_.constants->index].bytes = job_.constants->bytes;
    constants.resize(code_.set->parameters + total);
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

  void WriteCode(const std::vector<Instruction>& instructions) {
    SectionChange& text = job_.changes[job_.sections.text->index];
    text.bytes.assign(reinterpret_cast<const char*>(instructions.data()),
                      instructions.size() * sizeof(Instruction));
    // Older toolkits repeat the register count in the top byte.
    const uint32_t old = job_.sections.text->header.sh_info;
    if (old >> 24 != 0) text.info = (old & 0xff'ffff) | job_.registers << 24;
    if (joined_.pieces.size() == 1) return;
    for (const bool has_addends : {false, true}) {
      if (const Cubin::Section* section = job_.sections.relocations[has_addends]) {
        job_.changes[section->index] = {
            RelocationBytes(joined_.relocations[has_addends], has_addends)};
      }
    }
  }

  // The line table knows only the originals.
  void PlaceInOriginal(Patches::Site& site) const {
    const auto piece = std::prev(std::ranges::upper_bound(joined_.pieces, site.offset, {},
                                                          &sass::JoinedKernel::Piece::offset));
    site.offset -= piece->offset;
    site.section = piece->section;
  }

  void Finish(const sass::CheckPlan& plan, sass::PatchedCode patched) {
    ListMovedMbarriers(patched.moved_mbarriers);
    AddParameter(plan.parameter_bytes);
    job_.registers = plan.registers;
    WriteCode(patched.instructions);
    for (Patches::Site& site : patched.sites) PlaceInOriginal(site);
    job_.added_stack_bytes = patched.added_stack_bytes;
    layout_.header_offset = code_.header_offset;
    layout_.root_offsets = plan.root_offsets;
    layout_.unchecked_instructions += plan.unchecked_instructions;
    FindTraits(plan);
    layout_.uses_table = plan.cache_count != 0;
    const uint64_t shared = job_.shared != nullptr ? job_.shared->header.sh_size : 0;
    layout_.patches = {
        plan.windows, std::move(patched.sites), static_cast<uint32_t>(code_.set->shared_start),
        static_cast<uint32_t>(std::max<uint64_t>(shared, code_.set->shared_start)), plan.map_kinds};
  }

  Job& job_;
  const ModuleFacts& module_;
  KernelLayout& layout_;
  sass::JoinedKernel joined_;
  sass::KernelCode code_;
  std::vector<Attribute> attributes_;
};

// Fills in `facts`, too.
std::vector<Job> FindJobs(const Cubin& cubin, const std::vector<Attribute>& resources,
                          const PatchOptions& options, ModuleFacts& facts) {
  absl::flat_hash_map<absl::string_view, const Cubin::Section*> sections;
  for (const Cubin::Section& section : cubin.sections()) sections[section.name] = &section;
  absl::flat_hash_map<uint32_t, std::vector<const Attribute*>> by_symbol;
  for (const Attribute& attribute : resources) {
    if (attribute.IsResource()) by_symbol[attribute.words[0]].push_back(&attribute);
  }
  std::vector<Job> jobs;
  for (uint32_t index = 0; index < cubin.symbols().size(); ++index) {
    const Cubin::Symbol& symbol = cubin.symbols()[index];
    facts.asserts |= symbol.name == "__assertfail";
    if (GELF_ST_TYPE(symbol.entry.st_info) != STT_FUNC) continue;
    const auto find = [&](absl::string_view prefix) {
      const auto found = sections.find(absl::StrCat(prefix, symbol.name));
      return found != sections.end() ? found->second : nullptr;
    };
    const sass::FunctionSections own{
        find(".text."), find(".nv.info."), {find(".rel.text."), find(".rela.text.")}};
    if (!IsKernel(symbol)) {
      if (own.text != nullptr) facts.functions[index] = own;
    } else if (!options.wants_kernel || options.wants_kernel(std::string(symbol.name))) {
      jobs.push_back({index, own, find(".nv.constant0."), find(".nv.shared."), by_symbol[index]});
      jobs.back().layout.name = std::string(symbol.name);
    }
  }
  facts.most_copied_bytes =
      std::min(kMostCopiedPerKernel, kMostCopiedPerModule / (jobs.size() + 1));
  return jobs;
}

void RunInParallel(std::vector<Job>& jobs, const ModuleFacts& module, const PatchOptions& options) {
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = 0; (i = next++) < jobs.size();)
      jobs[i].layout.skipped_because = KernelPatcher(jobs[i], module, options).Run();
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
                job.changes[job.sections.text->index].bytes.size());
  changes.merge(job.changes);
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
  ModuleFacts facts{*set};
  std::vector<Job> jobs = FindJobs(cubin, *resources, options, facts);
  RunInParallel(jobs, facts, options);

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
