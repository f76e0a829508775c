#include "instrument/bounds/bounds_pass.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/match.h"
#include "instrument/bounds/call_graph.h"
#include "instrument/bounds/device_launches.h"
#include "instrument/bounds/function_rewriter.h"
#include "instrument/bounds/slow_path_module.h"
#include "instrument/bounds/twins.h"
#include "instrument/ptx/calls.h"
#include "instrument/ptx/lock_step.h"
#include "instrument/ptx/parser.h"

namespace cudaguard::instrument {
namespace {

constexpr size_t kMaxSites = size_t{1} << 24;

// ptxas takes time with the square of the branches that have a cold path.
bool WouldCompileSlowly(const Function& kernel) {
  constexpr int kMostBlocksWithAccesses = 400;
  int blocks = 0;
  bool has_access = false;
  for (const Statement& statement : kernel.body) {
    has_access |= (statement.Is("ld") || statement.Is("st")) && !statement.Has("param");
    if (statement.Is("bra")) blocks += std::exchange(has_access, false) ? 1 : 0;
  }
  return blocks > kMostBlocksWithAccesses;
}

class BoundsPass {
 public:
  BoundsPass(Module module, const RewriteOptions& options, RewrittenModule& result)
      : options_(options),
        module_(std::move(module)),
        children_(ExtendDeviceLaunches(module_)),
        calls_(module_, options.relocatable),
        result_(result),
        context_{.module = module_,
                 .sites = result_.sites,
                 .first_site = options.first_site,
                 .relies_on_lock_step = MayRelyOnLockStep(module_)} {}

  Module Run() && {
    for (const auto& item : module_.items) {
      if (const Variable* variable = std::get_if<Variable>(&item)) NoteVariable(*variable);
      if (const Function* function = std::get_if<Function>(&item)) {
        context_.frees |= function->name == "free" || options_.relocatable;
        context_.has_shared_memory |=
            std::ranges::count(function->variables, "shared", &Variable::space) != 0;
        context_.synchronises |= std::ranges::any_of(
            function->body, [](const Statement& s) { return s.Is("bar") || TakesWarpMask(s); });
      }
    }
    for (const auto& item : module_.items) {
      const Function* function = std::get_if<Function>(&item);
      if (function != nullptr && function->has_body) RewriteEntryPoint(*function);
    }
    if (options_.first_site + result_.sites.size() > kMaxSites)
      throw Unsupported("it has too many accesses");
    module_.items = NewItems();
    return std::move(module_);
  }

 private:
  void NoteVariable(const Variable& variable) {
    context_.variables[variable.name] = &variable;
    context_.has_shared_memory |= variable.space == "shared";
    if (variable.space == "global" && !variable.is_extern && variable.size != 0) {
      result_.globals.push_back({std::string(variable.name), variable.size});
    }
  }

  void RewriteEntryPoint(const Function& function) {
    if (function.is_kernel) return RewriteKernel(function);
    if (!options_.relocatable || function.linkage.empty() || !calls_.HasTwin(function.name)) return;
    Twin(function.name);
    for (const absl::string_view callee : calls_.ReachOf(function).functions) Twin(callee);
  }

  RewrittenFunction Rewrite(Function function, const Allowance& allowance) {
    const CallGraph::Redirected redirected = calls_.RedirectCalls(function);
    RewrittenFunction rewritten =
        RewriteFunction(std::move(function), context_, allowance, redirected.passes_frame);
    rewritten.unchecked_instructions += redirected.unchecked_calls;
    // What an unchecked callee does with memory and barriers is not known.
    if (redirected.unchecked_calls != 0) rewritten.defeated_checks = UINT8_MAX;
    rewritten.calls_unchecked_code = redirected.unchecked_calls != 0;
    return rewritten;
  }

  // Null if it has none.
  const RewrittenFunction* Twin(absl::string_view name) {
    if (!calls_.HasTwin(name)) return nullptr;
    const auto [it, is_new] = rewritten_.try_emplace(name);
    RewrittenFunction& twin = it->second;
    if (!is_new) return &twin;
    const Function* definition = calls_.Definition(name);
    if (definition == nullptr)
      return &(twin = {.other_traits = kAnyWrite, .defeated_checks = UINT8_MAX, .looks_up = true});
    try {
      twin = Rewrite(*definition, {});
    } catch (const Unsupported&) {
      // Its callers name the twin already, so it gets one without checks.
      twin = {.function = *definition,
              .defeated_checks = UINT8_MAX,
              .unchecked_instructions = 1,
              .calls_unchecked_code = true};
      MakeTwin(twin.function, module_);
    }
    return &twin;
  }

  size_t ParameterLimit(const Function& kernel) const {
    if (ArchitectureOf(module_) < 70) return 4096;
    // Before sm_90 ptxas moves a longer list within its bank, which changes the padding in it.
    constexpr size_t kShortList = 4352;
    const auto is_over_aligned = [](const Variable& parameter) { return parameter.alignment > 16; };
    const bool must_stay_short = HeaderOffset(kernel) <= kShortList &&
                                 std::ranges::any_of(kernel.signature.parameters, is_over_aligned);
    return must_stay_short ? kShortList : 32764;
  }

  Allowance AllowanceOf(const KernelLayout& layout) const {
    return {.register_limit = options_.register_limit ? options_.register_limit(layout.name) : 0,
            .original_registers =
                options_.original_registers ? options_.original_registers(layout.name) : 0};
  }

  std::string WhySkip(const Function& kernel, const KernelLayout& layout) const {
    if (options_.wants_kernel && !options_.wants_kernel(layout.name))
      return "not selected by the options";
    if (layout.header_offset + sizeof(LaunchHeader) > ParameterLimit(kernel)) {
      return "its parameters leave no room for ours";
    }
    if (std::ranges::any_of(kernel.body, [](const Statement& s) { return s.Is("setmaxnreg"); })) {
      return "it divides its registers with setmaxnreg";
    }
    // ptxas waits for each of these at once in a kernel that makes calls.
    const bool serialises =
        std::ranges::any_of(kernel.body, [](const Statement& s) { return s.Is("wgmma"); });
    const char* drawback =
        serialises                                ? "checks would serialise its wgmma"
        : WouldSpill(kernel, AllowanceOf(layout)) ? "checks would spill its registers"
        : WouldCompileSlowly(kernel)              ? "it would take too long to compile with checks"
                                                  : nullptr;
    const bool is_left = drawback != nullptr && !module_.debug && children_.empty() &&
                         options_.patcher_works && options_.patcher_works();
    return is_left ? drawback : "";
  }

  void RewriteKernel(const Function& original) {
    KernelLayout layout = {.name = std::string(original.name)};
    const std::vector<Variable>& parameters = original.signature.parameters;
    const std::vector<uint32_t> offsets = ParameterOffsets(original);
    for (size_t i = 0; i < parameters.size(); ++i) {
      layout.parameters.push_back({offsets[i], static_cast<uint32_t>(parameters[i].size)});
    }
    layout.header_offset = HeaderOffset(original);
    layout.skipped_because = WhySkip(original, layout);
    try {
      if (layout.skipped_because.empty()) CheckKernel(original, layout);
    } catch (const Unsupported& unsupported) {
      layout.skipped_because = unsupported.what();
      rewritten_.erase(original.name);
    }
    if (children_.contains(original.name) && !layout.skipped_because.empty()) {
      throw Unsupported("it launches a kernel from the device that gets no checks: " +
                        layout.skipped_because);
    }
    result_.kernels.push_back(std::move(layout));
  }

  void CheckKernel(const Function& original, KernelLayout& layout) {
    const CallGraph::Reach reach = calls_.ReachOf(original);
    Allowance allowance = AllowanceOf(layout);
    if (!children_.contains(original.name)) {
      allowance.parameter_bytes =
          ParameterLimit(original) - layout.header_offset - sizeof(LaunchHeader);
    }
    const size_t first_site = result_.sites.size();
    const RewrittenFunction& rewritten = rewritten_[original.name] = Rewrite(original, allowance);
    layout.sites.resize(result_.sites.size() - first_site);
    std::iota(layout.sites.begin(), layout.sites.end(), first_site);
    layout.root_offsets = rewritten.parameter_roots;
    layout.limits = rewritten.limits;
    layout.root_traits = rewritten.root_traits;
    layout.recursive = reach.recursive;
    const auto add = [&](const RewrittenFunction& part) {
      layout.unchecked_instructions += part.unchecked_instructions;
      layout.calls_unchecked_code |= part.calls_unchecked_code;
      // What it launches may read and write anywhere.
      const bool launches = std::ranges::any_of(
          part.function.body, [](const Statement& s) { return s.Is("call") && s.extra != kNoReg; });
      layout.other_traits |= launches ? kAnyWrite : 0;
      layout.uses_table |= part.looks_up || launches;
      layout.other_traits |= part.other_traits;
      layout.sampled_checks |= part.sampled_checks;
      layout.defeated_checks |= part.defeated_checks;
      layout.cell_log = std::min(layout.cell_log, part.cell_log);
    };
    add(rewritten);
    for (const absl::string_view callee : reach.functions) {
      if (const RewrittenFunction* twin = Twin(callee)) add(*twin);
    }
    layout.defeated_checks &= layout.sampled_checks;
    layout.sampled_checks &= ~layout.defeated_checks;
  }

  std::set<absl::string_view> Callees() const {
    std::set<absl::string_view> called;
    for (const auto& [name, rewritten] : rewritten_) {
      for (const Statement& statement : rewritten.function.body) called.insert(CalleeOf(statement));
    }
    return called;
  }

  void AppendFunction(const Function& function, std::vector<Item>& items) {
    const auto found = rewritten_.find(function.name);
    if (found == rewritten_.end() || !function.is_kernel)
      std::get<Function>(items.emplace_back(function)).keeps_lines = function.is_kernel;
    if (found == rewritten_.end()) return;
    const RewrittenFunction& rewritten = found->second;
    if (function.has_body) {
      items.insert(items.end(), rewritten.data.begin(), rewritten.data.end());
      items.emplace_back(rewritten.function);
    } else if (function.is_kernel) {
      std::get<Function>(items.emplace_back(function)).signature = rewritten.function.signature;
    } else if (calls_.Definition(function.name) == nullptr) {
      ParseItems(StandInTwin(function), module_, items);
    } else {
      MakeTwin(std::get<Function>(items.emplace_back(function)), module_);
    }
  }

  std::vector<Item> NewItems() {
    std::vector<Item> items;
    AppendSlowPath(Callees(), calls_.takes_addresses(), module_, items);
    ParseItems(calls_.dispatcher_declarations(), module_, items);
    for (const Item& item : module_.items) {
      if (const Function* function = std::get_if<Function>(&item)) {
        AppendFunction(*function, items);
      } else {
        items.push_back(item);
      }
    }
    ParseItems(calls_.dispatchers(), module_, items);
    return items;
  }

  const RewriteOptions& options_;
  Module module_;
  const std::set<absl::string_view> children_;  // The kernels that it launches from the device.
  CallGraph calls_;
  RewrittenModule& result_;
  ModuleContext context_;
  NameMap<RewrittenFunction> rewritten_;
};

}  // namespace

Module AddBoundsChecks(Module module, const RewriteOptions& options, RewrittenModule& result) {
  return BoundsPass(std::move(module), options, result).Run();
}

}  // namespace cudaguard::instrument
