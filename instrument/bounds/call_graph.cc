#include "instrument/bounds/call_graph.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "instrument/bounds/twins.h"

namespace cudaguard::instrument {
namespace {

// A dispatcher tries its targets in turn, and copies arguments piece by piece.
constexpr size_t kMaxTargets = 64;
constexpr uint64_t kMaxArgumentBytes = 4096;

size_t CalleeIndex(const Statement& call) {
  const size_t index = !call.operands.empty() && call.operands[0].kind == Operand::kList;
  if (index >= call.operands.size()) throw Unsupported("its PTX has a call without a target");
  return index;
}

// The driver's and the device runtime's own.
bool IsSystemCall(absl::string_view name) {
  return name == "vprintf" || name == "malloc" || name == "free" || name == "__assertfail" ||
         absl::StartsWith(name, "__cuda") || absl::StartsWith(name, "__nv_") ||
         absl::StartsWith(name, "cudaCG");
}

// Its last parameter is an array of no stated size, which no other may follow.
bool IsVariadic(const Signature& signature) {
  return !signature.parameters.empty() && signature.parameters.back().space == "param" &&
         signature.parameters.back().size == 0;
}

// Equal for signatures that ptxas takes for each other; empty for one that we cannot forward.
std::string ShapeOf(const Signature& signature) {
  std::string shape;
  for (const auto* list : {&signature.results, &signature.parameters}) {
    for (const Variable& variable : *list) {
      if (variable.space != "param" || variable.size == 0 || variable.size > kMaxArgumentBytes)
        return "";
      absl::StrAppend(&shape, variable.size, "/", variable.alignment,
                      absl::EndsWith(variable.text, "]") ? "[] " : " ");
    }
    shape += ";";
  }
  return shape;
}

}  // namespace

CallGraph::CallGraph(Module& module, bool relocatable)
    : module_(module), relocatable_(relocatable) {
  for (const auto& item : module.items) {
    const Function* function = std::get_if<Function>(&item);
    if (function != nullptr && (function->has_body || !functions_.contains(function->name))) {
      functions_[function->name] = function;
    }
  }
  std::set<absl::string_view> address_taken;
  const auto note_use = [&](absl::string_view name, bool takes_address) {
    const auto it = functions_.find(name);
    if (it == functions_.end()) return;
    if (takes_address && !it->second->is_kernel) address_taken.insert(name);
  };
  for (const auto& item : module.items) {
    if (const Variable* variable = std::get_if<Variable>(&item)) {
      for (const absl::string_view name : variable->references) note_use(name, true);
    } else if (const Function* function = std::get_if<Function>(&item)) {
      for (const Statement& statement : function->body) {
        for (const Operand& operand : statement.operands) {
          if (operand.kind == Operand::kSymbol) note_use(operand.text, !statement.Is("call"));
        }
      }
    }
  }
  takes_addresses_ = !address_taken.empty();
  for (const absl::string_view name : address_taken) {
    if (HasTwin(name))
      address_taken_by_shape_[ShapeOf(functions_[name]->signature)].push_back(name);
  }
  for (const auto& [name, function] : functions_) {
    std::set<absl::string_view>& callees = callees_[name];
    for (const Statement& statement : function->body) {
      if (!statement.Is("call")) continue;
      for (const absl::string_view target : Targets(*function, statement)) callees.insert(target);
    }
  }
}

const Function* CallGraph::Definition(absl::string_view name) const {
  const auto it = functions_.find(name);
  return it != functions_.end() && it->second->has_body ? it->second : nullptr;
}

bool CallGraph::HasTwin(absl::string_view name) const {
  const auto it = functions_.find(name);
  if (it == functions_.end() || it->second->is_kernel) return false;
  const Function& function = *it->second;
  if (IsVariadic(function.signature)) return false;
  if (ShapeOf(function.signature).empty()) return function.has_body && !relocatable_;
  return function.has_body ||
         (relocatable_ && function.linkage == ".extern" && !IsSystemCall(name));
}

std::vector<absl::string_view> CallGraph::Targets(const Function& caller,
                                                  const Statement& call) const {
  const Operand& callee = call.operands[CalleeIndex(call)];
  if (callee.kind == Operand::kSymbol) {
    if (functions_.contains(callee.text)) return {callee.text};
    return {};
  }
  const auto prototype = caller.prototypes.find(call.operands.back().text);
  if (prototype == caller.prototypes.end() || ShapeOf(prototype->second).empty()) return {};
  const auto targets = address_taken_by_shape_.find(ShapeOf(prototype->second));
  if (targets == address_taken_by_shape_.end() || targets->second.size() > kMaxTargets) return {};
  return targets->second;
}

CallGraph::Reach CallGraph::ReachOf(const Function& function) const {
  Reach reach;
  std::set<absl::string_view> on_path = {function.name};
  std::vector<std::pair<absl::string_view, std::set<absl::string_view>::const_iterator>> path = {
      {function.name, callees_.at(function.name).begin()}};
  while (!path.empty()) {
    auto& [caller, next] = path.back();
    if (next == callees_.at(caller).end()) {
      on_path.erase(caller);
      path.pop_back();
      continue;
    }
    const absl::string_view callee = *next++;
    reach.recursive |= on_path.contains(callee);
    if (!reach.functions.insert(callee).second) continue;
    on_path.insert(callee);
    path.emplace_back(callee, callees_.at(callee).begin());
  }
  return reach;
}

CallGraph::Redirected CallGraph::RedirectCalls(Function& function) {
  Redirected result;
  for (Statement& call : function.body) {
    if (!call.Is("call")) continue;
    const std::vector<absl::string_view> targets = Targets(function, call);
    const size_t index = CalleeIndex(call);
    const Operand callee = call.operands[index];
    if (targets.empty() || !HasTwin(targets[0])) {
      result.unchecked_calls += callee.kind != Operand::kSymbol || !IsSystemCall(callee.text);
      continue;
    }
    const bool direct = callee.kind == Operand::kSymbol;
    call.operands[index] = Operand::Named(
        direct ? module_.Keep(TwinName(callee.text))
               : Dispatcher(function.prototypes[call.operands.back().text], targets));
    call.operands.resize(index + 2);
    Operand& arguments = call.operands.back();
    if (arguments.kind != Operand::kList) arguments = {.kind = Operand::kList};
    arguments.elements.push_back(Operand::Named(kFrameRegister));
    if (!direct) arguments.elements.push_back(callee);
    result.passes_frame = true;
  }
  return result;
}

absl::string_view CallGraph::Dispatcher(const Signature& signature,
                                        const std::vector<absl::string_view>& targets) {
  absl::string_view& name = dispatcher_by_shape_[ShapeOf(signature)];
  if (!name.empty()) return name;
  name = module_.Keep(absl::StrCat("__cudaguard_dispatch", dispatcher_by_shape_.size()));
  absl::StrAppend(&dispatcher_declarations_, DispatcherHead(name, signature), ";\n");
  dispatchers_ += DispatcherDefinition(name, signature, targets);
  return name;
}

}  // namespace cudaguard::instrument
