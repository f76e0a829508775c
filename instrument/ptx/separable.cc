#include "instrument/ptx/separable.h"

#include <algorithm>
#include <set>

#include "instrument/binary/compiler_constants.h"
#include "instrument/ptx/parser.h"

namespace cudaguard::instrument {
namespace {

bool HoldsState(const Variable& variable) {
  return variable.space != "shared" && !IsCompilerConstant(variable.name);
}

bool Mentions(const Operand& operand, const std::set<absl::string_view>& names) {
  return names.contains(operand.text) ||
         std::ranges::any_of(operand.elements,
                             [&](const Operand& part) { return Mentions(part, names); });
}

bool SharesAnything(const Module& module) {
  std::set<absl::string_view> shared;
  for (const Item& item : module.items) {
    const Variable* variable = std::get_if<Variable>(&item);
    if (variable != nullptr && !variable->references.empty()) return true;
    if (variable != nullptr && HoldsState(*variable)) shared.insert(variable->name);
    if (const Function* function = std::get_if<Function>(&item)) shared.insert(function->name);
  }
  const auto uses_shared = [&](const Statement& statement) {
    return !statement.Is("call") && std::ranges::any_of(statement.operands, [&](const Operand& o) {
      return Mentions(o, shared);
    });
  };
  return std::ranges::any_of(module.items, [&](const Item& item) {
    const Function* function = std::get_if<Function>(&item);
    return function != nullptr && std::ranges::any_of(function->body, uses_shared);
  });
}

}  // namespace

std::optional<SeparablePtx> SeparablePtx::From(std::string ptx) {
  SeparablePtx result;
  try {
    const Module module = Parse(ptx);
    if (module.debug || SharesAnything(module)) return std::nullopt;
    for (const Item& item : module.items) {
      const Function* kernel = std::get_if<Function>(&item);
      if (kernel == nullptr || !kernel->is_kernel) continue;
      const size_t begin = kernel->text.data() - ptx.data();
      result.kernels_.push_back({std::string(kernel->name), begin, begin + kernel->text.size()});
    }
  } catch (const Unsupported&) {
    return std::nullopt;
  }
  result.ptx_ = std::move(ptx);
  return result;
}

bool SeparablePtx::CanSeparate(const std::string& kernel) const {
  return std::ranges::count(kernels_, kernel, &Kernel::name) != 0;
}

std::string SeparablePtx::Only(const std::string& kernel) const {
  std::string text;
  size_t done = 0;
  for (const Kernel& other : kernels_) {
    if (other.name == kernel) continue;
    text.append(ptx_, done, other.begin - done);
    done = other.end;
  }
  return text.append(ptx_, done);
}

}  // namespace cudaguard::instrument
