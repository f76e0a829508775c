#include "kernels/modules/module_builder.h"

#include <algorithm>
#include <deque>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/align.h"
#include "base/options.h"
#include "instrument/binary/cubin.h"
#include "instrument/bounds/register_limit.h"
#include "instrument/device/slow_path.h"
#include "instrument/rewriter.h"
#include "kernels/modules/driver_compiler.h"
#include "kernels/modules/patcher_gate.h"
#include "report/suppressions.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

using instrument::Cubin;
using instrument::Keep;
using instrument::KernelResources;
using instrument::SourcePart;
using instrument::Sources;

constexpr absl::string_view kRegisterOption = "--maxrregcount=";
using instrument::kSharedUnit;
constexpr int kMostSplits = 12;

BuiltModule Unchanged(Gap reason, std::string detail = "") {
  return {.module = {.refusal = {reason, std::move(detail)}}};
}

Compiled Compile(const Sources& sources, const std::atomic<bool>& cancelled) {
  if (!sources.relocatable) {
    return Assemble(sources.parts.front().ptx, sources.parts.front().options, cancelled);
  }
  std::vector<std::string> objects;
  for (const SourcePart& part : sources.parts) {
    std::vector<std::string> options = part.options;
    options.emplace_back("--compile-only");
    Compiled object =
        part.ptx.empty() ? Compiled{.cubin = part.cubin} : Assemble(part.ptx, options, cancelled);
    if (object.cubin.empty()) return object;
    objects.push_back(std::move(object.cubin));
  }
  return cancelled ? Compiled() : Link(std::move(objects));
}

Compiled CompileOriginal(Sources sources, const std::atomic<bool>& cancelled) {
  for (SourcePart& part : sources.parts) {
    if (part.unoptimised) part.options.emplace_back("--opt-level=0");
  }
  return Compile(sources, cancelled);
}

bool Mentions(const Sources& sources, absl::string_view word) {
  return std::ranges::any_of(sources.parts, [&](const SourcePart& part) {
    const auto mentions = [&](const std::string& text) { return absl::StrContains(text, word); };
    return mentions(part.ptx) || std::ranges::any_of(part.options, mentions);
  });
}

class Builder {
 public:
  Builder(const Sources& sources, const Cubin& original, const std::function<bool()>& patcher_works,
          const std::atomic<bool>& cancelled)
      : sources_(sources),
        original_(original),
        patcher_works_(patcher_works),
        cancelled_(cancelled) {
    // A grid-wide barrier reads %envreg, and a cap on registers is set for occupancy's sake. In a
    // link, a caller's launch bounds hold for functions that are compiled without knowing them.
    const bool keeps_occupancy =
        sources.relocatable || Mentions(sources, "%envreg") || Mentions(sources, kRegisterOption);
    const bool keeps_count = Mentions(sources, "setmaxnreg");
    for (const auto& [name, resources] : originals_) {
      KernelResources& limit = limits_[name] = resources;
      if (keeps_count) continue;
      limit.registers = instrument::RegisterLimit(
          resources.registers, keeps_occupancy ? Keep::kOccupancy : Keep::kBlockSize);
    }
  }

  BuiltModule Build() {
    // The rewriter cannot see it in an object without PTX, and such a launch lacks our parameter.
    if (MachineCodeCalls(instrument::LaunchesFromDevice)) {
      return Unchanged(Gap::kUnsupportedPtx, "it launches kernels from the device");
    }
    for (const auto& [name, limit] : limits_) {
      if (IsSelected(name, GetOptions().kernels, GetOptions().skip_kernels) && !IsTestingPatcher())
        continue;
      left_out_[name] = {Gap::kNotSelected};
    }
    // Each further round leaves out the kernels that were at fault in the one before.
    for (;;) {
      const size_t left_out_before = left_out_.size();
      BuiltModule built = Attempt();
      if (built.module.refusal.reason == Gap::kCompileFailed)
        LeaveOutCulprits(built.module.refusal);
      if (left_out_.size() == left_out_before) return built;
    }
  }

 private:
  // Whether an object without PTX calls such a function. The device's runtime, which is one of
  // those, only does so on behalf of its callers.
  bool MachineCodeCalls(bool (*is_wanted)(const Cubin::Symbol&)) const {
    return std::ranges::any_of(sources_.parts, [&](const SourcePart& part) {
      if (!part.ptx.empty() || absl::StrContains(part.cubin, "__cudaCDP2GetErrorString"))
        return false;
      return std::ranges::any_of(Cubin(part.cubin).symbols(), is_wanted);
    });
  }

  // The compiler seldom says which kernel it failed on, so they are tried in halves.
  void LeaveOutCulprits(const Refusal& failure) {
    std::vector<std::string> kernels;
    for (const auto& [name, limit] : limits_) {
      if (!left_out_.contains(name)) kernels.push_back(name);
    }
    std::map<std::string, Refusal> culprits;
    std::deque<std::span<const std::string>> failing = {kernels};
    for (int splits = 0; !failing.empty(); failing.pop_front()) {
      const std::span<const std::string> group = failing.front();
      if (group.size() == 1 || ++splits > kMostSplits) {
        for (const std::string& name : group) culprits[name] = failure;
        continue;
      }
      for (const auto half : {group.first(group.size() / 2), group.subspan(group.size() / 2)}) {
        if (!CompilesWithOnly(half)) failing.push_back(half);
      }
    }
    if (culprits.size() < kernels.size()) left_out_.merge(culprits);
  }

  bool CompilesWithOnly(std::span<const std::string> kernels) const {
    Builder trial = *this;
    for (const auto& [name, limit] : limits_) {
      if (!std::ranges::binary_search(kernels, name)) trial.left_out_[name] = {Gap::kNotSelected};
    }
    return !cancelled_ && trial.Attempt().module.refusal.reason != Gap::kCompileFailed;
  }

  BuiltModule Attempt() {
    CheckedModule module;
    Sources rewritten{.parts = sources_.parts, .relocatable = sources_.relocatable};
    std::vector<instrument::AccessSite> sites;
    for (SourcePart& part : rewritten.parts) {
      if (part.ptx.empty()) continue;
      const std::string error = RewritePart(part, module, sites);
      if (!error.empty()) return Unchanged(Gap::kUnsupportedPtx, error);
    }
    if (module.checked.empty()) return {.module = std::move(module)};
    module.originals = originals_;
    const auto is_heap_call = [](const Cubin::Symbol& s) {
      return s.name == "malloc" || s.name == "free";
    };
    module.heap_use =
        MachineCodeCalls(is_heap_call) ? CheckedModule::HeapUse::kHidden : HeapUseOf(original_);
    module.packed_sites = PackSites(sites);

    // So that the patcher can tell the lines of the kernels that are left to it.
    for (SourcePart& part : rewritten.parts) {
      if (absl::StrContains(part.ptx, "\n.loc ")) part.options.emplace_back("--generate-line-info");
    }
    Compiled compiled = Compile(rewritten, cancelled_);
    if (compiled.cubin.empty()) return Unchanged(Gap::kCompileFailed, compiled.error);
    if (Refusal refusal = Compare(Cubin(compiled.cubin)))
      return {.module = {.refusal = std::move(refusal)}};
    return {std::move(module), std::move(compiled.cubin)};
  }

  // Returns the rewriter's error, if any.
  std::string RewritePart(SourcePart& part, CheckedModule& module,
                          std::vector<instrument::AccessSite>& sites) const {
    const auto first_site = static_cast<uint32_t>(sites.size());
    instrument::RewrittenModule result = instrument::Rewrite(
        part.ptx, {.wants_kernel = [&](const std::string& name) { return !RefusalOf(name); },
                   .register_limit =
                       [&](const std::string& name) {
                         return limits_.contains(name) ? limits_.at(name).registers : 0;
                       },
                   .original_registers =
                       [&](const std::string& name) {
                         return originals_.contains(name) ? originals_.at(name).registers : 0;
                       },
                   .parameter_base =
                       [&](const std::string& name) {
                         return originals_.contains(name) ? originals_.at(name).parameter_base : 0;
                       },
                   .patcher_works = patcher_works_,
                   .relocatable = sources_.relocatable,
                   .first_site = first_site});
    if (!result.error.empty()) return result.error;

    part.ptx = std::move(result.ptx);
    if (sources_.relocatable) CapFunctionRegisters(part.options);
    std::ranges::move(result.sites, std::back_inserter(sites));
    for (instrument::GlobalVariable& global : result.globals) {
      module.globals.push_back(std::move(global.name));
    }
    for (instrument::KernelLayout& kernel : result.kernels) {
      // The linker keeps any one of a template's copies, so they must all take the same parameters.
      if (module.checked.contains(kernel.name) || module.skipped.contains(kernel.name)) {
        if (AgreesWithEarlierCopy(module, kernel)) continue;
        return absl::StrCat("the objects' copies of ", kernel.name, " differ");
      }
      for (uint32_t& site : kernel.sites) site += first_site;
      if (kernel.skipped_because.empty()) {
        module.checked[kernel.name] = kernel;
      } else {
        const Refusal refusal = RefusalOf(kernel.name);
        module.skipped[kernel.name] =
            refusal ? refusal : Refusal{Gap::kUnsupportedPtx, kernel.skipped_because};
      }
    }
    return "";
  }

  static bool AgreesWithEarlierCopy(const CheckedModule& module,
                                    const instrument::KernelLayout& kernel) {
    const auto earlier = module.checked.find(kernel.name);
    if (earlier == module.checked.end()) return !kernel.skipped_because.empty();
    return kernel.skipped_because.empty() && earlier->second.root_offsets == kernel.root_offsets &&
           earlier->second.limits == kernel.limits;
  }

  // Kernels that the original link dropped are not worth checking either.
  Refusal RefusalOf(const std::string& kernel) const {
    if (!limits_.contains(kernel)) return {Gap::kNotSelected};
    const auto found = left_out_.find(kernel);
    return found != left_out_.end() ? found->second : Refusal();
  }

  // Any kernel may call any function, so the tightest limit holds for them all.
  void CapFunctionRegisters(std::vector<std::string>& options) const {
    uint32_t registers = UINT8_MAX;
    for (const auto& [name, limit] : limits_) registers = std::min(registers, limit.registers);
    std::erase_if(options,
                  [](const auto& text) { return absl::StartsWith(text, kRegisterOption); });
    options.push_back(absl::StrCat(kRegisterOption, registers));
  }

  // Set if `checked` cannot stand in for the original. Leaves out the kernels that are to blame.
  Refusal Compare(const Cubin& checked) {
    const std::map<std::string, uint64_t> variables = checked.Variables();
    for (const auto& [name, size] : original_.Variables()) {
      // Names with a $ or __ are the compiler's own, and need not come out the same.
      if (absl::StrContains(name, '$') || absl::StartsWith(name, "__")) continue;
      const auto found = variables.find(name);
      if (found == variables.end() || found->second != size) return Lacks(name);
    }
    const std::map<std::string, KernelResources> kernels = checked.Kernels();
    Refusal refusal;
    for (const auto& [name, limit] : limits_) {
      const auto found = kernels.find(name);
      if (found == kernels.end()) return Lacks(name);
      if (found->second.registers > limit.registers ||
          found->second.static_shared_bytes >
              std::max(RoundUp(limit.static_shared_bytes, kSharedUnit),
                       uint64_t{instrument::kReservedSharedBytes})) {
        left_out_.try_emplace(name, refusal = {Gap::kLaunchLimits});
      } else if (!left_out_.contains(name) && IsBetterPatched(limit, found->second)) {
        left_out_[name] = refusal = {Gap::kUnsupportedPtx, "checks would spill its registers"};
      }
    }
    return refusal;
  }

  // Whether ptxas has spilled so much that the kernel would take many times as long.
  bool IsBetterPatched(const KernelResources& original, const KernelResources& checked) const {
    constexpr uint32_t kMostSpilledBytes = 768, kManyRegisters = 128;
    return checked.registers >= kManyRegisters &&
           checked.stack_bytes >
               original.stack_bytes + sizeof(instrument::Frame) + kMostSpilledBytes &&
           !sources_.relocatable && !sources_.parts.front().unoptimised && patcher_works_();
  }

  static Refusal Lacks(const std::string& symbol) {
    return {Gap::kNoPtx, absl::StrCat("the embedded PTX does not define ", Demangle(symbol))};
  }

  const Sources& sources_;
  const Cubin& original_;
  const std::function<bool()>& patcher_works_;
  const std::map<std::string, KernelResources> originals_ = original_.Kernels();
  const std::atomic<bool>& cancelled_;
  std::map<std::string, KernelResources> limits_;  // Of each kernel of the original.
  std::map<std::string, Refusal> left_out_;
};

}  // namespace

BuiltModule BuildCheckedModule(const Sources& sources, const std::function<bool()>& patcher_works,
                               const std::atomic<bool>& cancelled) {
  // Where the driver would compile PTX, only doing the same tells what the original needs.
  Compiled original = sources.original.empty() ? CompileOriginal(sources, cancelled)
                                               : Compiled{.cubin = sources.original};
  if (original.cubin.empty()) return Unchanged(Gap::kCompileFailed, original.error);
  BuiltModule built = Builder(sources, Cubin(original.cubin), patcher_works, cancelled).Build();
  if (built.cubin.empty() && sources.original.empty()) built.cubin = std::move(original.cubin);
  return built;
}

BuiltModule BuildUnchangedModule(const Sources& sources, const std::atomic<bool>& cancelled) {
  Compiled original = CompileOriginal(sources, cancelled);
  if (original.cubin.empty()) return Unchanged(Gap::kCompileFailed, original.error);
  return {{.refusal = {Gap::kNvidiaLibrary}}, std::move(original.cubin)};
}

bool IsSelected(const std::string& mangled, const std::string& wanted, const std::string& skipped) {
  if (wanted.empty() && skipped.empty()) return true;
  const std::string name = NameWithoutSignature(mangled);
  const std::string spellings[] = {mangled, Demangle(mangled), name,
                                   name.substr(0, name.find('<'))};
  // The demangler's spaces, as in f<a, b>, are not something to get right by hand.
  const auto squeezed = [](absl::string_view text) {
    std::string letters(text);
    std::erase_if(letters, absl::ascii_isspace);
    return letters;
  };
  const auto matches = [&](const std::string& globs) {
    for (const absl::string_view glob : absl::StrSplit(globs, '|')) {
      for (const std::string& spelling : spellings) {
        if (GlobMatches(squeezed(glob), squeezed(spelling))) return true;
      }
    }
    return false;
  };
  return (wanted.empty() || matches(wanted)) && !matches(skipped);
}

}  // namespace cudaguard
