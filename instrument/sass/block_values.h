// What the registers hold within a basic block, as sums of unknown values and a number.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "instrument/sass/instruction.h"

namespace cudaguard::instrument::sass {

struct Value {
  // Name what some register, and some uniform register, has held. 0 stands for 0.
  uint32_t unknown = 0, uniform_unknown = 0;
  uint32_t number = 0;
  // If not 0, the value may be less by a swizzle's bits, which this names.
  uint32_t swizzle = 0;

  bool operator==(const Value&) const = default;
};

// Nullopt if both have an unknown of the same kind.
std::optional<Value> SumOf(const Value& a, const Value& b);

class BlockValues {
 public:
  explicit BlockValues(int uniform_zero) : uniform_zero_(uniform_zero) {}

  Value InRegister(int64_t reg) const;
  Value InUniform(int64_t reg) const;  // 0 for kNoUniform.

  void Forget() { forgotten_at_ = ++now_; }
  void Step(Instruction instruction);

 private:
  static constexpr uint32_t kCount = 256;

  struct File {
    std::array<Value, kCount> values{};
    std::array<uint32_t, kCount> written_at{};
  };

  std::optional<Value> ResultOf(Instruction instruction) const;
  void Write(bool is_uniform, int64_t first, int count, const std::optional<Value>& known);

  const int uniform_zero_;
  uint32_t now_ = 1, forgotten_at_ = 1;
  File registers_, uniforms_;
};

}  // namespace cudaguard::instrument::sass
