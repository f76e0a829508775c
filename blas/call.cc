#include "blas/call.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace cudaguard::blas {

Signature::Signature(const Routine& routine, const Symbol& symbol)
    : symbol_(&symbol), api_(absl::StrReplaceAll(symbol.name, {{"_v2", ""}})) {
  const bool legacy = symbol.form == Form::kLegacy;
  position_.fill(kAbsent);
  for (const Parameter parameter : routine.parameters) {
    if (parameter == Parameter::none) break;
    const Role role = kParameters[parameter].role;
    if (legacy && parameter == Parameter::result) returns_floating_point_ = true;
    if (legacy && (role == Role::kHandle || role == Role::kScalar || role == Role::kResult))
      continue;
    position_[parameter] = words_.size();
    words_.push_back(parameter);
    if (!FollowsPointerMode(role)) continue;
    const auto* special = std::ranges::find(routine.operands, parameter, &OperandRule::pointer);
    const OperandRule plain{.pointer = parameter};
    if (special != routine.operands.end()) {
      rules_.push_back(*special);
    } else {
      rules_.push_back(role == Role::kResult ? plain.With(kWritten) : plain);
    }
  }
  for (const OperandRule& rule : routine.operands) {
    if (Has(rule.pointer) && !FollowsPointerMode(kParameters[rule.pointer].role)) {
      rules_.push_back(rule);
    }
  }
}

std::optional<Signature> Signature::Find(absl::string_view symbol_name) {
  for (const Routine& routine : Routines()) {
    for (const Symbol& symbol : routine.symbols) {
      if (symbol_name == symbol.name) return Signature(routine, symbol);
    }
  }
  return std::nullopt;
}

bool Signature::IsPerGroup(Parameter parameter) const {
  if (!Has(Parameter::group_count) || parameter == Parameter::group_count) return false;
  const Role role = kParameters[parameter].role;
  return role == Role::kSize || role == Role::kStep || role == Role::kOperation;
}

size_t Signature::BytesOf(Parameter parameter) const {
  switch (kParameters[parameter].role) {
    case Role::kSize:
    case Role::kStep:
      return symbol_->form == Form::kInt64 ? 8 : 4;
    case Role::kOperation:
    case Role::kFill:
    case Role::kSide:
    case Role::kDiagonal:
      return symbol_->form == Form::kLegacy ? 1 : 4;
    case Role::kDataType:
    case Role::kSetting:
      return 4;
    default:
      return 8;
  }
}

int64_t Arguments::operator[](Parameter parameter) const {
  if (!Has(parameter)) return 0;
  const uint64_t word = words[signature->PositionOf(parameter)];
  const size_t bytes = signature->BytesOf(parameter);
  if (bytes == 4) return static_cast<int32_t>(word);
  if (bytes == 8) return static_cast<int64_t>(word);
  const char letter = absl::ascii_toupper(static_cast<unsigned char>(word));
  return static_cast<int64_t>(LettersOf(kParameters[parameter].role).find(letter));
}

absl::string_view LettersOf(Role role) {
  // clang-format off
  switch (role) {
    case Role::kOperation: return "NTC";
    case Role::kFill: return "LUF";
    case Role::kSide: return "LR";
    case Role::kDiagonal: return "NU";
    default: return "";
  }
  // clang-format on
}

std::string DescribeCall(const Arguments& arguments) {
  const Signature& signature = *arguments.signature;
  std::vector<std::string> shown;
  if (arguments.group) shown.push_back(absl::StrCat("group ", *arguments.group));
  for (const Parameter parameter : signature.words()) {
    if (signature.IsPerGroup(parameter) && !arguments.group) continue;
    const auto [name, role, step, stride, type] = kParameters[parameter];
    const int64_t value = arguments[parameter];
    const absl::string_view letters = LettersOf(role);
    if (static_cast<uint64_t>(value) < letters.size()) {
      shown.push_back(absl::StrCat(name, "=", letters.substr(value, 1)));
    } else if (role == Role::kSize || role == Role::kStep || role == Role::kLong) {
      shown.push_back(absl::StrCat(name, "=", value));
    }
  }
  return absl::StrCat(signature.api(), "(", absl::StrJoin(shown, ", "), ")");
}

}  // namespace cudaguard::blas
