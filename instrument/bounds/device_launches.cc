#include "instrument/bounds/device_launches.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/substitute.h"
#include "instrument/bounds/check_plan.h"
#include "instrument/ptx/calls.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {
namespace {

[[noreturn]] void Refuse() {
  throw Unsupported("it launches kernels from the device that it does not name and define");
}

bool IsRuntimeCall(absl::string_view callee, absl::string_view name) {
  return (absl::ConsumePrefix(&callee, "cuda") || absl::ConsumePrefix(&callee, "__cudaCDP2")) &&
         absl::StartsWith(callee, name);
}

bool Launches(const Statement& statement) {
  return IsRuntimeCall(CalleeOf(statement), "LaunchDevice");
}

// The one statement that gives the call at `index` its first argument.
const Statement& SourceOfArgument(const Function& function, const Values& values, size_t index) {
  const Statement* store = SequenceOf(function, index).first_argument;
  const Statement* source = store != nullptr ? values.OnlyDefinition(store->operands[1]) : nullptr;
  while (source != nullptr && source->Is("mov") && source->operands.back().IsPlainRegister())
    source = values.DominatingDefinition(source->operands.back());
  if (source == nullptr) Refuse();
  return *source;
}

// nvcc asks for a buffer for that kernel's arguments, fills it, and launches the buffer.
void Extend(Function& function, Module& module, const NameMap<const Function*>& kernels,
            std::set<absl::string_view>& children) {
  const NameMap<const Variable*> no_variables;
  const Symbols symbols(function, no_variables);
  const Values values(function, symbols);
  std::vector<Insertion> insertions;
  std::vector<std::pair<size_t, std::pair<Reg, uint32_t>>> headers;
  for (size_t i = 0; i < function.body.size(); ++i) {
    if (!Launches(function.body[i])) continue;
    const Statement& buffer = SourceOfArgument(function, values, i);
    const size_t request = &buffer - function.body.data() - 1;
    if (request >= function.body.size() || function.body[i].guard != kNoReg ||
        !IsRuntimeCall(CalleeOf(function.body[request]), "GetParameterBufferV2"))
      Refuse();
    const auto kernel =
        kernels.find(SourceOfArgument(function, values, request).operands.back().text);
    if (kernel == kernels.end() || !kernel->second->has_body) Refuse();
    children.insert(kernel->first);
    headers.push_back({i, {buffer.operands[0].reg, HeaderOffset(*kernel->second)}});
  }
  for (const auto& [call, place] : headers) {
    const Reg header = function.body[call].extra = function.AddRegister(".b64");
    const std::string name = function.registers[header].name;
    std::string text = absl::Substitute("add.s64 $0, $1, $2;\n", name,
                                        function.registers[place.first].name, place.second);
    for (size_t word = 0; word < sizeof(LaunchHeader); word += sizeof(uint64_t))
      absl::SubstituteAndAppend(&text, "st.u64 [$0+$1], 0;\n", name, word);
    insertions.push_back({SequenceOf(function, call).begin, std::move(text)});
  }
  Insert(insertions, function, module);
}

}  // namespace

std::set<absl::string_view> ExtendDeviceLaunches(Module& module) {
  NameMap<const Function*> kernels;
  for (const Item& item : module.items) {
    const Function* kernel = std::get_if<Function>(&item);
    if (kernel != nullptr && kernel->is_kernel &&
        (kernel->has_body || !kernels.contains(kernel->name)))
      kernels[kernel->name] = kernel;
  }
  std::set<absl::string_view> children;
  for (Item& item : module.items) {
    Function* function = std::get_if<Function>(&item);
    if (function != nullptr && std::ranges::any_of(function->body, Launches))
      Extend(*function, module, kernels, children);
  }
  return children;
}

}  // namespace cudaguard::instrument
