#include "instrument/ptx/ptx.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/align.h"

namespace cudaguard::instrument {

bool Statement::Has(absl::string_view modifier) const {
  for (size_t at = opcode.find(modifier, 1); at != opcode.npos;
       at = opcode.find(modifier, at + 1)) {
    const size_t end = at + modifier.size();
    if (opcode[at - 1] == '.' && (end == opcode.size() || opcode[end] == '.' || opcode[end] == ':'))
      return true;
  }
  return false;
}

int TypeBits(absl::string_view type) {
  if (type == "pred") return 1;
  const int lanes = absl::ConsumeSuffix(&type, "x2") ? 2 : 1;
  if (type == "bf16") return 16 * lanes;
  if (type == "tf32") return 32;
  int bits = 0;
  if (type.size() < 2 || type.size() > 4 || !absl::StrContains("bsuf", type[0]) ||
      !absl::ascii_isdigit(type[1]) || !absl::SimpleAtoi(type.substr(1), &bits)) {
    return 0;
  }
  return bits * lanes;
}

Reg Function::AddRegister(absl::string_view type) {
  Register added = {.type = std::string(type), .bits = TypeBits(type.substr(1)), .name = "%"};
  for (const char c : type) {
    if (absl::ascii_isalnum(c)) added.name += c;
  }
  absl::StrAppend(&added.name, "_", registers_of_type_[added.type]++);
  registers.push_back(std::move(added));
  return static_cast<Reg>(registers.size() - 1);
}

std::vector<uint32_t> ParameterOffsets(const Function& kernel) {
  std::vector<uint32_t> offsets;
  uint64_t end = kernel.parameter_base;
  for (const Variable& parameter : kernel.signature.parameters) {
    const uint64_t offset = RoundUp(end, parameter.alignment);
    offsets.push_back(static_cast<uint32_t>(offset - kernel.parameter_base));
    end = offset + parameter.size;
  }
  offsets.push_back(static_cast<uint32_t>(end - kernel.parameter_base));
  return offsets;
}

int ArchitectureOf(const Module& module) {
  absl::string_view name = module.target[0];
  name.remove_prefix(std::min(name.find_first_of("0123456789"), name.size()));
  int number = 0;
  return absl::SimpleAtoi(name.substr(0, name.find_first_not_of("0123456789")), &number) ? number
                                                                                         : 0;
}

}  // namespace cudaguard::instrument
