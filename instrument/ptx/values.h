// What holds for a register wherever it is read, whichever path led there.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

// The variables that a function can name: its parameters, its own, and the module's.
class Symbols {
 public:
  Symbols(const Function& function, const NameMap<const Variable*>& of_module);
  const Variable* Find(const Operand& operand) const;

 private:
  NameMap<const Variable*> own_;
  const NameMap<const Variable*>& of_module_;
};

// An interval of numbers or, with a variable, of offsets from it.
struct Range {
  const Variable* variable = nullptr;
  int64_t low = 0;
  int64_t high = 0;
};

// `operand` plus `offset`.
struct Displaced {
  const Operand* operand;
  int64_t offset;
};

class Values {
 public:
  // The function's body must not change while this is in use.
  Values(const Function& function, const Symbols& symbols);

  const absl::InlinedVector<const Statement*, 1>& Definitions(Reg reg) const {
    return facts_[reg].definitions;
  }
  // Null unless the operand is a register that is written in just one place.
  const Statement* OnlyDefinition(const Operand& operand) const;
  // The same, if it is also written on every path to its uses. Only such registers are sure to
  // still hold what others of the kind were computed from, not what a later round of a loop gave.
  const Statement* DominatingDefinition(const Operand& operand) const;
  // The same, unless that is a copy.
  const Statement* Computation(const Operand& operand) const;

  int BitsOf(Reg reg) const { return function_.registers[reg].bits; }
  bool IsPredicate(Reg reg) const { return BitsOf(reg) == 1; }
  std::optional<Range> RangeOf(const Operand& operand) const;
  std::optional<int64_t> ConstantOf(const Operand& operand) const;
  int TrailingZeros(const Operand& operand) const;
  // Whether it is computed from constants, parameters and the launch's shape alone, so that ptxas
  // need not keep it in one of the thread's registers.
  bool IsUniform(Reg reg) const { return facts_[reg].uniform; }

  // The operand as a register with a Computation, as far back as possible, plus a constant.
  Displaced Undisplace(const Operand& operand) const;

  // Set if the instruction copies a value or adds a constant to it.
  std::optional<Displaced> AsDisplacement(const Statement& statement) const;

 private:
  struct Facts {
    absl::InlinedVector<const Statement*, 1> definitions;
    std::optional<Range> range;
    int trailing_zeros = 0;
    bool uniform = false;
  };

  void FindTrailingZeros();
  int TrailingZerosOf(const Statement& statement) const;
  std::optional<Range> RangeOf(const Statement& statement) const;
  std::optional<Range> SpecialRange(absl::string_view name) const;
  bool IsUniform(const Statement& statement) const;

  const Function& function_;
  const Symbols& symbols_;
  const std::vector<bool> live_at_entry_;
  std::vector<Facts> facts_;
};

// Whether it converts between generic and global addresses, which changes no bit.
bool IsGlobalCast(const Statement& statement);

// The type that a cvt converts to.
absl::string_view ResultType(const Statement& conversion);

}  // namespace cudaguard::instrument
