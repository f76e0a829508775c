#include "instrument/bounds/check_plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/align.h"
#include "instrument/bounds/cache_owners.h"
#include "instrument/device/kernel_layout.h"
#include "instrument/initialization/value_use.h"
#include "instrument/ptx/access_list.h"
#include "instrument/ptx/control_flow.h"
#include "instrument/ptx/effects.h"
#include "instrument/races/observation_writer.h"

namespace cudaguard::instrument {
namespace {

bool HasShadow(const Origin& origin) {
  return CarriesBounds(origin) || origin.kind == Origin::kLookup;
}

Space SpaceOf(const Variable& variable) {
  if (variable.space == "global") return Space::kGlobal;
  if (variable.space == "shared") return Space::kShared;
  if (variable.space == "local") return Space::kLocal;
  return variable.space == "const" ? Space::kConstant : Space::kGeneric;
}

Operand PackedParameter(const Function& kernel, uint64_t offset) {
  const std::vector<Variable>& parameters = kernel.signature.parameters;
  const std::vector<uint32_t> starts = ParameterOffsets(kernel);
  const size_t index = std::upper_bound(starts.begin(), starts.end(), offset) - starts.begin() - 1;
  return {.kind = Operand::kAddress,
          .value = static_cast<int64_t>(offset - starts[index]),
          .elements = {Operand::Named(parameters[index].name)}};
}

// Atomic, volatile and ordered accesses: those by which threads signal to each other.
bool Synchronises(const Statement& statement) {
  return EffectOf(statement) == Effect::kInOrder &&
         (statement.Is("ld") || statement.Is("st") || statement.Is("atom") || statement.Is("red") ||
          statement.Is("multimem"));
}

// Whether a loop may be spinning on the result.
bool MayPoll(const Statement& statement) {
  return Synchronises(statement) &&
         (statement.Is("ld") || statement.Has("cas") || statement.Has("exch"));
}

std::vector<SourceLocation> LocationsOf(const Statement& statement, const Function& function,
                                        const Module& module) {
  std::vector<SourceLocation> locations;
  int index = statement.location;
  do {
    SourceLocation& next = locations.emplace_back();
    next.function = std::string(function.name);
    if (index < 0) break;
    const Location& location = function.locations[index];
    next.line = location.line;
    if (const auto it = module.files.find(location.file); it != module.files.end())
      next.file = it->second;
    index = location.inlined_at;
    if (index < 0) break;
    const auto name = module.debug_strings.find(location.function_label);
    next.function = name == module.debug_strings.end() ? "" : name->second;
  } while (locations.size() < kMaxInlinedCalls);
  return locations;
}

class Planner {
 public:
  Planner(Function& function, ModuleContext& context, size_t max_parameter_roots)
      : function_(function),
        context_(context),
        symbols_(function, context.variables),
        values_(function, symbols_),
        provenance_(function, symbols_, values_, max_parameter_roots),
        shadows_(function.registers.size()),
        upkeep_(function.body.size()) {}

  CheckPlan Plan() {
    std::vector<absl::InlinedVector<Check, 1>> checks(function_.body.size());
    const AccessList accesses = ListAccesses(function_, values_, provenance_);
    std::set<size_t> unchecked(accesses.unknown.begin(), accesses.unknown.end());
    for (const TracedAccess& traced : accesses.known) {
      if (traced.origin.kind == Origin::kDriver) continue;
      const Statement& statement = function_.body[traced.statement];
      Check check = {.access = traced.access,
                     .origin = traced.origin,
                     .known_aligned = traced.known_aligned,
                     .is_ordered = Synchronises(statement),
                     .is_safe = traced.known_in_bounds && traced.known_aligned};
      NoteUse(traced.statement, check);
      if (check.is_safe && !check.is_observed) continue;
      if (ChooseBounds(statement, check)) {
        checks[traced.statement].push_back(Complete(statement, check));
      } else {
        unchecked.insert(traced.statement);
      }
    }
    plan_.unchecked_instructions = unchecked.size();
    FindArrays();
    plan_.header_offset = HeaderOffset(function_);
    plan_.parameter_roots = provenance_.parameter_roots();
    while (!shadows_to_keep_.empty()) {
      const Reg reg = shadows_to_keep_.back();
      shadows_to_keep_.pop_back();
      for (const Derivation& derivation : provenance_.Derivations(reg)) KeepShadow(reg, derivation);
    }
    RebuildBody(checks);
    return std::move(plan_);
  }

 private:
  // What the checks other than those of bounds need to know.
  void NoteUse(size_t index, Check& check) {
    const Statement& statement = function_.body[index];
    const Access& access = check.access;
    const Variable* variable = check.origin.variable;
    const Space space =
        access.space == Space::kGeneric && variable != nullptr ? SpaceOf(*variable) : access.space;
    if (check.origin.kind == Origin::kStack) return;
    const bool is_rooted =
        check.origin.kind == Origin::kParameter || check.origin.kind == Origin::kChoice;
    check.is_observed =
        IsObservable(statement, access) &&
        (space == Space::kShared || (space == Space::kGeneric && !is_rooted &&
                                     variable == nullptr && context_.has_shared_memory));
    if (check.is_observed) {
      plan_.has_shared_accesses = true;
      plan_.cell_log = std::min<int>(plan_.cell_log, std::countr_zero(access.size));
    }
    const size_t elements =
        statement.Is("ld") ? std::max<size_t>(statement.operands[0].elements.size(), 1) : 1;
    if (!IsWordAroundByte(access) && access.alignment / elements <= sizeof(uint64_t)) {
      check.element_bytes = access.alignment / elements;
      if (statement.Is("ld") || statement.Has("exch")) check.used_elements = used_results_[index];
      if (access.is_atomic && !statement.Has("exch")) check.used_elements = 1;
    }
    if (space != Space::kGlobal && space != Space::kGeneric) return;
    const bool reads = !access.writes || (statement.Is("atom"));
    const int traits = (access.writes ? check.is_ordered ? kOrderedWrite : kPlainWrite : 0) |
                       (reads ? check.is_ordered ? kPolls : kPlainRead : 0) |
                       (check.used_elements != 0 ? kComputes : 0);
    has_written_ |= access.writes;
    check.is_leading_read = !has_written_ && depths_[index] == 0;
    if (check.origin.kind == Origin::kParameter) {
      plan_.traits_by_root[check.origin.begin] |=
          traits | (depths_[index] != 0 ? kInLoop : 0) |
          (access.writes && StaysPut(*access.base, depths_[index]) ? kRewrites : 0);
    } else {
      plan_.other_traits |= variable != nullptr ? traits & kPolls : traits;
    }
  }

  // Whether an address is the same in every round of the innermost loop that it is used in.
  bool StaysPut(const Operand& address, int depth) const {
    return depth != 0 &&
           std::ranges::all_of(values_.Definitions(address.reg), [&](const Statement* source) {
             return depths_[source - function_.body.data()] < depth;
           });
  }

  // The kernel's one local variable, if all local addresses must lie in it.
  const Variable* WholeFrame() const {
    if (!function_.is_kernel) return nullptr;
    const Variable* frame = nullptr;
    for (const Variable& variable : function_.variables) {
      if (variable.space != "local") continue;
      if (frame != nullptr) return nullptr;
      frame = &variable;
    }
    if (!allocates_) {
      const auto is_alloca = [](const Statement& statement) { return statement.Is("alloca"); };
      allocates_ = std::any_of(function_.body.begin(), function_.body.end(), is_alloca);
    }
    return *allocates_ ? nullptr : frame;
  }

  // False if there is nothing to check it against.
  bool ChooseBounds(const Statement& statement, Check& check) const {
    Origin& origin = check.origin;
    Space space = check.access.space;
    if (origin.kind == Origin::kVariable) {
      const Space home = SpaceOf(*origin.variable);
      if (home == Space::kGeneric) return false;
      const bool has_size = origin.variable->size != 0 || home == Space::kShared;
      // An address in the cluster may be another block's.
      if (has_size && (space == home || space == Space::kGeneric) &&
          !statement.Has("shared::cluster")) {
        space = home;
      } else {
        origin = {};
      }
    }
    if (origin.kind == Origin::kStack) {
      check.kind = BoundsKind::kLocal;
      return space == Space::kLocal || space == Space::kGeneric;
    }
    if (space == Space::kShared) {
      if (origin.kind != Origin::kVariable) origin = {};
      check.kind = BoundsKind::kShared;
    } else if (space == Space::kLocal) {
      if (origin.kind != Origin::kVariable) {
        const Variable* frame = WholeFrame();
        if (frame == nullptr) return false;
        origin = {Origin::kVariable, frame, 0, frame->size};
      }
      check.kind = BoundsKind::kLocal;
    } else if (origin.kind == Origin::kVariable) {
      check.kind = BoundsKind::kGlobalVariable;
    } else {
      const Operand& base = *check.access.base;
      if (space == Space::kConstant ||
          (base.kind == Operand::kRegister && function_.registers[base.reg].bits != 64)) {
        return false;
      }
      check.kind = origin.kind == Origin::kParameter ? BoundsKind::kParameter
                   : origin.kind == Origin::kChoice  ? BoundsKind::kCarried
                                                     : BoundsKind::kCached;
    }
    return true;
  }

  // Atomics on bytes and halves are compiled as operations on the aligned word around them.
  bool IsWordAroundByte(const Access& access) const {
    if (access.size != 4 || access.offset != 0) return false;
    const Operand* address = access.base;
    for (int step = 0; step < 4; ++step) {
      const Statement* source = values_.OnlyDefinition(*address);
      if (source == nullptr || source->operands.size() < 2) return false;
      if (IsIntegerOperation(*source, "and", 2))
        return values_.ConstantOf(source->operands[2]) == -4;
      if (IsIntegerOperation(*source, "sub", 2)) {
        const std::optional<Range> back = values_.RangeOf(source->operands[2]);
        return back && back->low == 0 && back->high <= 3;
      }
      if (!source->Is("cvta") && !source->Is("mov")) return false;
      address = &source->operands[1];
    }
    return false;
  }

  Indexing FindIndexing(const Operand& base) {
    const Displaced address = values_.Undisplace(base);
    const Statement* sum = values_.Computation(*address.operand);
    if (sum == nullptr || provenance_.Derivations(address.operand->reg)[0].sources.size() != 1)
      return {};
    const Operand* pointer = provenance_.Derivations(address.operand->reg)[0].sources[0];
    const Displaced root = values_.Undisplace(*pointer);
    const Statement* load = values_.Computation(*root.operand);
    if (load == nullptr || !load->Is("ld")) return {};
    const Statement* product = sum;
    if (IsIntegerOperation(*sum, "add", 2)) {
      product = values_.Computation(sum->operands[pointer == &sum->operands[1] ? 2 : 1]);
      if (product == nullptr || product->Is("mad")) return {};
    }
    const Statement* widening = product;
    int64_t scale =
        product->operands.size() > 2 ? values_.ConstantOf(product->operands[2]).value_or(0) : 1;
    if (product->opcode == "shl.b64") {
      scale = scale > 0 && scale < 30 ? int64_t{1} << scale : 0;
      widening = values_.Computation(product->operands[1]);
      if (widening == nullptr || !widening->Is("cvt")) return {};
    }
    const bool widens = widening->Has("wide") || widening->opcode == "cvt.s64.s32" ||
                        widening->opcode == "cvt.u64.u32";
    if (!widens || scale <= 0 || TypeBits(widening->type()) != 32 ||
        widening->operands.size() < 2 || !widening->operands[1].IsPlainRegister() ||
        function_.registers[widening->operands[1].reg].bits != 32) {
      return {};
    }
    // A copy, as the index itself may change before the access.
    const auto [copy, is_new] = index_copies_.try_emplace(widening);
    if (is_new) {
      copy->second = function_.AddRegister(".b32");
      upkeep_[widening - function_.body.data()].push_back(
          {.opcode = "mov.b32", .operands = {Operand::Of(copy->second), widening->operands[1]}});
    }
    return {copy->second, widening->type()[0] == 's', static_cast<uint32_t>(scale),
            address.offset + root.offset};
  }

  Check Complete(const Statement& statement, Check check) {
    check.awaited =
        Synchronises(statement) || statement.Has("multicast") || (check.access.writes && polls_);
    check.word_around_byte = IsWordAroundByte(check.access);
    if (HasShadow(check.origin) && check.access.base->IsPlainRegister()) {
      check.shadow = ShadowOf(check.access.base->reg);
    }
    if (check.kind == BoundsKind::kParameter) {
      check.aligned_like_root = provenance_.OffsetZeros(check.access.base->reg) >=
                                std::countr_zero(check.access.alignment);
      if (check.aligned_like_root) check.indexing = FindIndexing(*check.access.base);
    }
    if (check.kind == BoundsKind::kCached)
      plan_.cache_owners.insert(check.origin.owner = owners_.SharedBy(check.origin.owner));
    check.site = context_.AddSite(function_, statement);
    AccessSite& site = context_.sites.back();
    site.space = check.access.space;
    site.writes = check.access.writes;
    site.is_tensor_copy = statement.Is("touch");
    if (check.origin.kind == Origin::kParameter) site.root_offset = check.origin.begin;
    if (const Variable* variable = check.origin.variable) {
      site.space = SpaceOf(*variable);
      site.variable = std::string(variable->name);
      site.dynamic_shared = variable->size == 0;
    }
    return check;
  }

  void FindArrays() {
    for (const Statement& statement : function_.body) {
      const bool names_array = statement.Is("mov") || statement.Is("cvta");
      if (statement.operands.size() < 2 || !statement.operands[0].IsPlainRegister()) continue;
      Origin origin;
      if (names_array) origin = provenance_.OriginOf(statement.operands[1]);
      if (origin.variable == nullptr || origin.variable->space != "shared") {
        origin = provenance_.LocalArray(statement).value_or(Origin{});
      }
      if (origin.variable != nullptr && plan_.arrays.size() < kMaxArrays &&
          std::count(plan_.arrays.begin(), plan_.arrays.end(), origin) == 0) {
        plan_.arrays.push_back(origin);
      }
    }
  }

  Shadow ShadowOf(Reg reg) {
    if (shadows_[reg].root != kNoReg) return shadows_[reg];
    Shadow& shadow = shadows_[reg];
    shadow.root = function_.AddRegister(".b64");
    if (CarriesBounds(provenance_.OriginOf(Operand::Of(reg)))) {
      shadow.begin = function_.AddRegister(".b64");
      shadow.end = function_.AddRegister(".b64");
    }
    shadows_to_keep_.push_back(reg);
    if (function_.registers[reg].is_parameter) {
      at_entry_.push_back(
          {.opcode = "mov.b64", .operands = {Operand::Of(shadow.root), Operand::Of(reg)}});
    }
    return shadow;
  }

  // Operands for the root, begin and end of `source`, loaded by statements added to `code`.
  std::array<Operand, 3> ShadowOperands(const Operand& source, const Origin& origin, Reg result,
                                        std::vector<Statement>& code) {
    if (origin.kind == Origin::kParameter) {
      std::array<Operand, 3> loaded = {
          PackedParameter(function_, origin.begin),
          BoundsParameter(plan_, origin.begin, offsetof(RootBounds, begin)),
          BoundsParameter(plan_, origin.begin, offsetof(RootBounds, end))};
      for (Operand& operand : loaded) {
        const Operand target = Operand::Of(function_.AddRegister(".b64"));
        code.push_back({.opcode = "ld.param.u64", .operands = {target, operand}});
        operand = target;
      }
      return loaded;
    }
    if (origin.kind == Origin::kNothing) return {};
    if (HasShadow(origin) && source.IsPlainRegister()) {
      const Shadow shadow = ShadowOf(source.reg);
      return {Operand::Of(shadow.root), Operand::Of(shadow.begin), Operand::Of(shadow.end)};
    }
    return {function_.registers[result].bits == 64 ? Operand::Of(result) : Operand()};
  }

  void KeepShadow(Reg reg, const Derivation& derivation) {
    const Statement& statement = *derivation.statement;
    std::vector<Statement>& code = upkeep_[&statement - function_.body.data()];
    absl::InlinedVector<std::array<Operand, 3>, 2> choices;
    for (const Operand* source : derivation.sources) {
      choices.push_back(ShadowOperands(*source, provenance_.OriginOf(*source), reg, code));
    }
    if (choices.empty() && derivation.root.kind == Origin::kStack) {
      const Operand start = Operand::Of(reg), end = Operand::Of(function_.AddRegister(".b64"));
      code.push_back({.opcode = "add.s64", .operands = {end, start, statement.operands[1]}});
      choices.push_back({start, start, end});
    }
    if (choices.empty()) choices.push_back(ShadowOperands({}, derivation.root, reg, code));
    const std::array<Reg, 3> targets = {shadows_[reg].root, shadows_[reg].begin, shadows_[reg].end};
    for (size_t i = 0; i < targets.size() && targets[i] != kNoReg; ++i) {
      Statement copy = {.guard_negated = statement.guard_negated,
                        .guard = statement.guard,
                        .opcode = "mov.b64",
                        .operands = {Operand::Of(targets[i]), choices[0][i]}};
      if (choices.size() == 2) {
        copy.opcode = "selp.b64";
        copy.operands.insert(copy.operands.end(), {choices[1][i], statement.operands[3]});
      } else if (choices[0][i].reg == targets[i]) {
        continue;
      }
      code.push_back(std::move(copy));
    }
  }

  void RebuildBody(std::vector<absl::InlinedVector<Check, 1>>& checks) {
    plan_.old_body = std::exchange(function_.body, std::move(at_entry_));
    for (size_t i = 0; i < plan_.old_body.size(); ++i) {
      Statement& statement = function_.body.emplace_back(plan_.old_body[i]);
      for (const Check& check : checks[i]) {
        const Access& access = check.access;
        for (const Reg input :
             {access.base->reg, access.size_register, access.skipped_if_zero, statement.guard,
              access.skipped_if == nullptr ? kNoReg : access.skipped_if->reg, check.shadow.root,
              check.shadow.begin, check.shadow.end, check.indexing.index}) {
          if (input != kNoReg) statement.check_inputs.push_back(input);
        }
      }
      plan_.checks.resize(function_.body.size());
      plan_.checks.back() = std::move(checks[i]);
      std::move(upkeep_[i].begin(), upkeep_[i].end(), std::back_inserter(function_.body));
    }
    plan_.checks.resize(function_.body.size());
  }

  Function& function_;
  ModuleContext& context_;
  const Symbols symbols_;
  const Values values_;
  Provenance provenance_;
  const bool polls_ = std::ranges::any_of(function_.body, MayPoll);
  const std::vector<uint8_t> used_results_ = FindUsedResults(function_);
  const std::vector<int> depths_ = LoopDepths(function_);
  bool has_written_ = false;
  CacheOwners owners_{function_, values_, provenance_};
  CheckPlan plan_;
  std::vector<Shadow> shadows_;
  std::vector<Reg> shadows_to_keep_;
  std::map<const Statement*, Reg> index_copies_;
  std::vector<Statement> at_entry_;
  std::vector<std::vector<Statement>> upkeep_;  // To follow each statement.
  mutable std::optional<bool> allocates_;
};

}  // namespace

uint32_t ModuleContext::AddSite(const Function& function, const Statement& statement) {
  sites.push_back({.locations = LocationsOf(statement, function, module)});
  return first_site + static_cast<uint32_t>(sites.size()) - 1;
}

uint32_t HeaderOffset(const Function& kernel) {
  return RoundUp(ParameterOffsets(kernel).back(), 8);
}

Operand BoundsParameter(const CheckPlan& plan, uint64_t root_offset, size_t field) {
  const std::vector<uint32_t>& roots = plan.parameter_roots;
  const size_t index = std::find(roots.begin(), roots.end(), root_offset) - roots.begin();
  return {.kind = Operand::kAddress,
          .value = static_cast<int64_t>(sizeof(LaunchHeader) + index * sizeof(RootBounds) + field),
          .elements = {Operand::Named(kLaunchParameter)}};
}

CheckPlan PlanChecks(Function& function, ModuleContext& context, size_t max_parameter_roots) {
  return Planner(function, context, max_parameter_roots).Plan();
}

}  // namespace cudaguard::instrument
