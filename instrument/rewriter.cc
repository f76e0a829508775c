#include "instrument/rewriter.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/immortal.h"
#include "instrument/bounds/call_graph.h"
#include "instrument/bounds/function_rewriter.h"
#include "instrument/bounds/twins.h"
#include "instrument/ptx/inliner.h"
#include "instrument/ptx/old_ptx.h"
#include "instrument/ptx/parser.h"
#include "instrument/ptx/printer.h"

namespace cudaguard::instrument {
namespace {

constexpr absl::string_view kSlowPathModule =
#include "slow_path.ptx.inc"
    ;
constexpr size_t kMaxSites = size_t{1} << 24;

Module Prepared(absl::string_view ptx, const RewriteOptions& options) {
  Module module = Modernised(Parse(ptx));
  if (module.debug) InlineSmallFunctions(module);
  for (auto& item : module.items) {
    Function* kernel = std::get_if<Function>(&item);
    if (kernel == nullptr || !kernel->is_kernel || !options.parameter_base) continue;
    kernel->parameter_base = options.parameter_base(std::string(kernel->name));
  }
  return module;
}

// Its functions, made private so that each part of a link can have its own.
struct SlowPathText {
  SlowPathText() {
    Module module = Parse(kSlowPathModule);
    for (auto& item : module.items) {
      Function& function = std::get<Function>(item);
      function.linkage = {};
      Print(function, text);
    }
  }
  std::string text;
};

class ModuleRewriter {
 public:
  ModuleRewriter(absl::string_view ptx, const RewriteOptions& options)
      : options_(options),
        module_(Prepared(ptx, options)),
        calls_(module_, options.relocatable),
        context_{.module = module_, .sites = result_.sites, .first_site = options.first_site} {}

  RewrittenModule Run() {
    for (const auto& item : module_.items) {
      if (const Variable* variable = std::get_if<Variable>(&item)) NoteVariable(*variable);
    }
    for (const auto& item : module_.items) {
      const Function* function = std::get_if<Function>(&item);
      if (function != nullptr && function->has_body) RewriteEntryPoint(*function);
    }
    if (options_.first_site + result_.sites.size() > kMaxSites)
      throw Unsupported("it has too many accesses");
    Assemble();
    return std::move(result_);
  }

 private:
  void NoteVariable(const Variable& variable) {
    context_.variables[variable.name] = &variable;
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
    has_checks_ |= rewritten.has_checks;
    return rewritten;
  }

  // Null if it has none.
  const RewrittenFunction* Twin(absl::string_view name) {
    if (!calls_.HasTwin(name)) return nullptr;
    const auto [it, is_new] = rewritten_.try_emplace(name);
    if (is_new) {
      const Function* definition = calls_.Definition(name);
      it->second =
          definition != nullptr ? Rewrite(*definition, {}) : RewrittenFunction{.looks_up = true};
    }
    return &it->second;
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

  std::string WhySkip(const Function& kernel, const KernelLayout& layout) const {
    if (options_.wants_kernel && !options_.wants_kernel(layout.name))
      return "not selected by the options";
    if (layout.header_offset + sizeof(LaunchHeader) > ParameterLimit(kernel)) {
      return "its parameters leave no room for ours";
    }
    if (std::ranges::any_of(kernel.body, [](const Statement& s) { return s.Is("setmaxnreg"); })) {
      return "it divides its registers with setmaxnreg";
    }
    return "";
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
    const CallGraph::Reach reach = calls_.ReachOf(original);
    if (!layout.skipped_because.empty()) {
      result_.kernels.push_back(std::move(layout));
      return;
    }

    const Allowance allowance = {
        .parameter_bytes = ParameterLimit(original) - layout.header_offset - sizeof(LaunchHeader),
        .register_limit = options_.register_limit ? options_.register_limit(layout.name) : 0,
        .original_registers =
            options_.original_registers ? options_.original_registers(layout.name) : 0};
    const size_t first_site = result_.sites.size();
    const RewrittenFunction& rewritten = rewritten_[original.name] = Rewrite(original, allowance);
    layout.sites.resize(result_.sites.size() - first_site);
    std::iota(layout.sites.begin(), layout.sites.end(), first_site);
    layout.root_offsets = rewritten.parameter_roots;
    layout.limits = rewritten.limits;
    layout.unchecked_instructions = rewritten.unchecked_instructions;
    layout.uses_table = rewritten.looks_up;
    layout.recursive = reach.recursive;
    for (const absl::string_view callee : reach.functions) {
      const RewrittenFunction* twin = Twin(callee);
      if (twin == nullptr) continue;
      layout.unchecked_instructions += twin->unchecked_instructions;
      layout.uses_table |= twin->looks_up;
    }
    result_.kernels.push_back(std::move(layout));
  }

  void AppendSlowPath(std::string& out) const {
    const std::string& text = Immortal<SlowPathText>().text;
    out += ArchitectureOf(module_) >= 70
               ? text
               : absl::StrReplaceAll(text, {{"isspacep.param", "isspacep.const"}});
  }

  void AppendFunction(const Function& function, std::string& out) {
    const auto rewritten = rewritten_.find(function.name);
    if (function.is_kernel && rewritten != rewritten_.end()) {
      if (function.has_body) {
        out += rewritten->second.ptx;
      } else {
        Function declaration = function;
        declaration.signature = rewritten->second.signature;
        Print(declaration, out);
      }
      return;
    }
    Print(function, out);
    if (rewritten == rewritten_.end()) return;
    if (function.has_body) {
      out += rewritten->second.ptx;
    } else if (calls_.Definition(function.name) == nullptr) {
      out += StandInTwin(function);
    } else {
      Function declaration = function;
      MakeTwin(declaration, module_);
      Print(declaration, out);
    }
  }

  void Assemble() {
    std::string& out = result_.ptx;
    PrintHeader(module_, out);
    if (has_checks_) AppendSlowPath(out);
    out += calls_.dispatcher_declarations();
    for (const auto& item : module_.items) {
      if (const Function* function = std::get_if<Function>(&item)) {
        AppendFunction(*function, out);
      } else {
        const Variable* variable = std::get_if<Variable>(&item);
        absl::StrAppend(
            &out, variable != nullptr ? variable->text : std::get<absl::string_view>(item), ";\n");
      }
    }
    out += calls_.dispatchers();
  }

  const RewriteOptions& options_;
  Module module_;
  CallGraph calls_;
  RewrittenModule result_;
  ModuleContext context_;
  NameMap<RewrittenFunction> rewritten_;
  bool has_checks_ = false;
};

}  // namespace

RewrittenModule Rewrite(absl::string_view ptx, const RewriteOptions& options) {
  try {
    return ModuleRewriter(ptx, options).Run();
  } catch (const Unsupported& unsupported) {
    return {.error = unsupported.what()};
  }
}

}  // namespace cudaguard::instrument
