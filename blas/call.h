// A cuBLAS call's arguments, decoded by its row of the table.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "blas/routine.h"

namespace cudaguard::blas {

// One exported symbol's parameter list.
class Signature {
 public:
  Signature(const Routine& routine, const Symbol& symbol);
  static std::optional<Signature> Find(absl::string_view symbol_name);

  const Symbol& symbol() const { return *symbol_; }
  // The name that the program wrote, which has no _v2.
  const std::string& api() const { return api_; }
  // Those passed in integer registers and on the stack, in order.
  const std::vector<Parameter>& words() const { return words_; }
  // The row's rules and those for its plain scalars, scalars first.
  const std::vector<OperandRule>& rules() const { return rules_; }

  bool Has(Parameter parameter) const { return position_[parameter] != kAbsent; }
  size_t PositionOf(Parameter parameter) const { return position_[parameter]; }
  // Whether it is a host array, with one entry for each group of a grouped call.
  bool IsPerGroup(Parameter parameter) const;
  // Of an integer parameter, or of each entry if it is per group.
  size_t BytesOf(Parameter parameter) const;
  bool ReturnsFloatingPoint() const { return returns_floating_point_; }

 private:
  static constexpr uint8_t kAbsent = 0xff;

  const Symbol* symbol_;
  std::string api_;
  std::vector<Parameter> words_;
  std::vector<OperandRule> rules_;
  std::array<uint8_t, Parameter::kCount> position_;
  bool returns_floating_point_ = false;
};

// As passed: the upper half of an int's word may hold anything.
using Words = std::array<uint64_t, kMostParameters>;

struct Arguments {
  const Signature* signature;
  Words words{};
  const void* legacy_alpha = nullptr;  // The legacy form passes it by value.
  std::optional<int64_t> group;        // Set once per-group arrays are replaced by their entries.

  bool Has(Parameter parameter) const { return signature->Has(parameter); }
  // Sign-extended, with a legacy letter turned into its enumerator. 0 if absent.
  int64_t operator[](Parameter parameter) const;
  uint64_t& Word(Parameter parameter) { return words[signature->PositionOf(parameter)]; }
  template <typename T>
  T As(Parameter pointer) const {
    return reinterpret_cast<T>((*this)[pointer]);
  }
};

// The letters for the enumerators of an operation, fill mode, side or diagonal; else empty.
absl::string_view LettersOf(Role role);

// Such as "cublasSaxpy(n=1000, incx=2, incy=1)". Reads no memory.
std::string DescribeCall(const Arguments& arguments);

}  // namespace cudaguard::blas
