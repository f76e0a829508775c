#include "instrument/sass/shared_merging.h"

#include <array>

namespace cudaguard::instrument::sass {
namespace {

bool MayWrite(Instruction instruction, int reg) {
  const int64_t first = instruction[kResult];
  const int opcode = instruction.opcode();
  if (opcode == kSts || opcode == kStg || opcode == kSt || opcode == kLdgsts) return false;
  if (opcode == kLdg256) return true;
  const bool is_one_word = opcode == kImad || opcode == kIadd3 || opcode == kMov ||
                           opcode == kLea || (opcode >= 0x020 && opcode <= 0x023) ||
                           (opcode == kLds && RegistersMoved(instruction) == 1);
  return reg >= first && reg < first + (is_one_word                          ? 1
                                        : instruction.is_warpgroup_product() ? kZero
                                                                             : 4);
}

// What the uniform registers hold within a block, each as some unknown value and a number.
class UniformValues {
 public:
  struct Value {
    uint32_t unknown = 0;  // 0 stands for 0.
    uint32_t number = 0;
    bool operator==(const Value&) const = default;
  };

  explicit UniformValues(int zero) : zero_(zero) {}

  Value operator[](int64_t reg) const {
    if (reg == kNoUniform || reg == zero_) return {};
    const Value value = values_[reg % kCount];
    return written_at_[reg % kCount] > forgotten_at_
               ? value
               : Value{forgotten_at_ * kCount + static_cast<uint32_t>(reg)};
  }

  void Forget() { forgotten_at_ = ++now_; }

  void Step(Instruction instruction) {
    constexpr int kUniformTest = kUniform + kIsetp, kUniformPredicateLogic = kUniform + kPlop3;
    constexpr int kElect = 0x02f, kRedux = 0x1c4, kLastUniform = 0x0cc;
    const int opcode = instruction.opcode();
    const bool may_write = (opcode >= kUniform && opcode <= kLastUniform) || opcode == kS2UR ||
                           opcode == kRedux || opcode == kElect;
    if (!may_write || opcode == kUniformTest || opcode == kUniformPredicateLogic) return;
    const std::optional<Value> known = ResultOf(instruction);
    const bool is_one_word = opcode == kUniform + kMov || opcode == kUniform + kIadd3 ||
                             opcode == kUniform + kLea || opcode == kUniform + kLop3 ||
                             opcode == kUniform + kShf || opcode == kUniform + kSel;
    ++now_;
    for (int64_t word = 0; word < (is_one_word ? 1 : 4); ++word) {
      const auto reg = static_cast<uint32_t>((instruction[kResult] + word) % kCount);
      values_[reg] = known.value_or(Value{now_ * kCount + reg});
      written_at_[reg] = now_;
    }
  }

 private:
  static constexpr uint32_t kCount = 256;

  std::optional<Value> ResultOf(Instruction instruction) const {
    // Negations, and the carry of a sum's upper half.
    constexpr Field kModifiers{72, 4};
    if (instruction[kGuard] != kTrue) return std::nullopt;
    const auto number = static_cast<uint32_t>(instruction[kImmediate]);
    if (instruction.opcode() == kUniform + kMov) {
      if (instruction[kForm] == Source::kNumber) return Value{0, number};
      if (instruction[kForm] == Source::kUniformRegister) return (*this)[instruction[kB]];
    }
    if (instruction.opcode() != kUniform + kIadd3 || instruction[kForm] != Source::kNumber ||
        instruction[kC] != zero_ || instruction[kModifiers] != 0)
      return std::nullopt;
    const Value a = (*this)[instruction[kA]];
    return Value{a.unknown, a.number + number};
  }

  const int zero_;
  uint32_t now_ = 0, forgotten_at_ = 0;
  std::array<Value, kCount> values_{};
  std::array<uint32_t, kCount> written_at_{};
};

class Merger {
 public:
  explicit Merger(int uniform_zero) : uniforms_(uniform_zero) {}

  void Forget() {
    open_.clear();
    uniforms_.Forget();
  }

  void Add(const Check& check) {
    const Access& access = check.query.access;
    if (access.space == Space::kShared && check.query.guard == kTrue && !check.is_call &&
        !access.adds_box) {
      const Open own{merged_.size(), uniforms_[access.uniform_base],
                     uniforms_[access.is_matrix() ? access.uniform_base + 1 : kNoUniform]};
      for (const Open& earlier : open_) {
        if (TryToMerge(earlier, own, check)) return;
      }
      if (open_.size() == kMostOpen) open_.erase(open_.begin());
      open_.push_back(own);
    }
    merged_.push_back(check);
  }

  void Step(Instruction instruction) {
    if (instruction.opcode() == kCallAbsolute) Forget();
    uniforms_.Step(instruction);
    std::erase_if(open_, [&](const Open& open) {
      const int base = merged_[open.index].query.access.base;
      return base != kZero && MayWrite(instruction, base);
    });
  }

  std::vector<Check> Take() && { return std::move(merged_); }

 private:
  static constexpr size_t kMostOpen = 64;

  // A check that later ones may join, with its uniform operands.
  struct Open {
    size_t index;
    UniformValues::Value first, second;
  };

  bool TryToMerge(const Open& earlier, const Open& own, const Check& check) {
    constexpr int32_t kFurthestAdvance = 1 << 13;
    Check& kept = merged_[earlier.index];
    Access& furthest = kept.query.access;
    const Access& access = check.query.access;
    const auto advance = static_cast<int32_t>(own.first.number - earlier.first.number);
    if (furthest.base != access.base || furthest.scale != access.scale ||
        earlier.first.unknown != own.first.unknown || earlier.second != own.second ||
        furthest.matrix.rows != access.matrix.rows ||
        furthest.matrix.is_transposed != access.matrix.is_transposed ||
        (access.is_matrix() ? advance <= -kFurthestAdvance || advance >= kFurthestAdvance
                            : advance != 0))
      return false;
    kept.stands_for_others = true;
    if (advance > furthest.matrix.advance) {
      furthest.matrix.advance = advance;
      kept.subject = check.at;
    } else if (access.offset + access.size > furthest.offset + furthest.size) {
      const int uniform_base = furthest.uniform_base;
      furthest = access;
      furthest.uniform_base = uniform_base;
      kept.subject = check.at;
    }
    return true;
  }

  UniformValues uniforms_;
  std::vector<Check> merged_;
  std::vector<Open> open_;
};

}  // namespace

std::vector<Check> MergeSharedChecks(std::span<const Check> checks,
                                     std::span<const Instruction> code,
                                     std::span<const Block> blocks, int uniform_zero) {
  Merger merger(uniform_zero);
  auto check = checks.begin();
  for (const Block& block : blocks) {
    merger.Forget();
    for (uint32_t i = block.begin; i < block.end; ++i) {
      while (check != checks.end() && check->at == i) merger.Add(*check++);
      merger.Step(code[i]);
    }
  }
  return std::move(merger).Take();
}

}  // namespace cudaguard::instrument::sass
