// Traces each address back to the pointer that it was derived from: its root.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "instrument/ptx/ptx.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {

struct Origin {
  enum Kind : uint8_t {
    kNothing,    // Only ever null.
    kVariable,   // Bytes `begin` to `end` of `variable`.
    kParameter,  // The word at `begin` of the kernel's packed parameters.
    kChoice,     // One of several such words, so the bounds must travel with the value.
    kStack,      // An alloca, whose bounds travel likewise.
    kLookup,     // Anything else. Registers with one `owner` share a cache of looked-up bounds.
    kDriver,     // The driver's own memory, such as the workspace of a grid barrier.
  };
  Kind kind = kNothing;
  const Variable* variable = nullptr;
  uint64_t begin = 0;
  uint64_t end = 0;
  Reg owner = kNoReg;

  bool operator==(const Origin&) const = default;
};

// Where a register gets its value from, in one of its definitions.
struct Derivation {
  const Statement* statement;
  absl::InlinedVector<const Operand*, 2> sources;  // Two for a selp; none for a new root.
  Origin root;                                     // If there are no sources.
};

class Provenance {
 public:
  // Parameter words past the first `max_parameter_roots` are looked up like loaded pointers.
  Provenance(const Function& function, const Symbols& symbols, const Values& values,
             size_t max_parameter_roots);

  // Traces `address` and all that it is derived from.
  Origin Trace(const Operand& address);

  // Set if the instruction takes the address of one of the function's local arrays.
  std::optional<Origin> LocalArray(const Statement& statement) const;

  // These are for what has been traced.
  Origin OriginOf(const Operand& operand) const;
  // The trailing zeros of the distance from its root.
  int OffsetZeros(Reg reg) const { return nodes_[reg].offset_zeros; }
  const std::vector<Derivation>& Derivations(Reg reg) const { return nodes_[reg].derivations; }
  const std::vector<uint32_t>& parameter_roots() const { return parameter_roots_; }

 private:
  // How much a value looks like a pointer, which tells an addition's base from its offset.
  enum Likelihood : uint8_t { kNumber, kMaybe, kPointer };
  // What a number may be the distance between. Two pointers may be into one buffer or two.
  enum Distance : uint8_t { kNoDistance, kBetweenPointers, kBetweenVariables };
  struct Node {
    Likelihood likelihood = kNumber;
    Distance distance = kNoDistance;
    const Variable* variable = nullptr;  // One that it may point into.
    bool from_driver = false;
    bool solved = false;
    int order = 0, lowest_reachable = 0;
    int offset_zeros = 30;
    Origin origin;
    std::vector<Derivation> derivations;
  };

  void RateRegisters();
  Likelihood Rate(const Statement& statement, Reg result) const;
  Likelihood Rate(const Operand& operand) const;
  const Variable* VariableOf(const Operand& operand) const;
  Distance DistanceOf(const Statement& statement) const;
  bool IsClamp(const Statement& statement) const;
  Derivation Derive(const Statement& statement, Reg result);
  const Operand* BaseOfSum(const Operand& a, const Operand& b) const;
  std::optional<uint32_t> ParameterWord(const Statement& load, Reg result) const;
  int OffsetZerosOf(const Derivation& derivation) const;
  void Solve(const std::vector<Reg>& component);

  const Function& function_;
  const Symbols& symbols_;
  const Values& values_;
  const size_t max_parameter_roots_;
  const std::vector<uint32_t> parameter_offsets_;
  std::vector<uint32_t> parameter_roots_;
  std::vector<uint64_t> local_array_starts_;
  std::vector<Node> nodes_;
  int visited_ = 0;
};

}  // namespace cudaguard::instrument
