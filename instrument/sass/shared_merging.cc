#include "instrument/sass/shared_merging.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "instrument/sass/block_values.h"

namespace cudaguard::instrument::sass {
namespace {

class Merger {
 public:
  explicit Merger(int uniform_zero) : values_(uniform_zero) {}

  void Add(const Check& check) {
    const Access& access = check.query.access;
    merged_.push_back(check);
    if (access.space != Space::kShared || check.is_call || access.has_uniform_guard) return;
    auto [key, number] = Describe(access);
    const Member own{merged_.size() - 1, number};
    // A guarded access may not happen, and so cannot stand for others.
    if (check.query.guard == kTrue) {
      const auto [family, is_new] = families_.try_emplace(key, Family{own});
      if (!is_new && Join(family->second.first, own)) merged_.pop_back();
      if (!is_new || std::get<0>(key) == 0) return;
    }
    std::get<0>(key) = 0;
    if (const auto plain = families_.find(key); plain != families_.end() && !access.is_matrix())
      plain->second.uncertain.push_back(own);
  }

  void Step(Instruction instruction) {
    if (instruction.opcode() == kCallAbsolute) EndBlock();
    values_.Step(instruction);
  }

  void EndBlock() {
    for (const auto& [key, family] : families_) {
      Check& first = merged_[family.first.index];
      for (const Member& member : family.uncertain) {
        const std::optional<int32_t> distance = Distance(family.first, member);
        if (!distance || *distance + EndOf(merged_[member.index]) > EndOf(first)) continue;
        first.stands_for_others = true;
        covered_.push_back(member.index);
      }
    }
    families_.clear();
    values_.Forget();
  }

  std::vector<Check> Take() && {
    std::ranges::sort(covered_);
    std::erase_if(merged_, [&](const Check& check) {
      return std::ranges::binary_search(covered_, static_cast<size_t>(&check - merged_.data()));
    });
    return std::move(merged_);
  }

 private:
  // Alike for accesses whose bases differ only by a number. It starts with the Value's swizzle.
  using Key = std::tuple<uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, int, int, bool>;
  struct Member {
    size_t index;
    uint32_t number;
  };
  struct Family {
    Member first;
    // Later ones that are guarded, or the first of a family that differs by a swizzle.
    std::vector<Member> uncertain;
  };

  std::pair<Key, uint32_t> Describe(const Access& access) const {
    const Value uniform = values_.InUniform(access.uniform_base);
    if (access.is_matrix()) {
      const Value layout = values_.InUniform(access.uniform_base + 1);
      return {{0, 0, uniform.uniform_unknown, layout.uniform_unknown, layout.number, 0,
               access.matrix.rows, access.matrix.is_transposed},
              uniform.number};
    }
    const Value base = values_.InRegister(access.base);
    if (const std::optional<Value> sum = access.scale == 1 ? SumOf(base, uniform) : std::nullopt)
      return {{sum->swizzle, sum->unknown, sum->uniform_unknown, 0, 0, 0, 0, false}, sum->number};
    return {{base.swizzle, base.unknown, base.uniform_unknown, uniform.uniform_unknown, base.number,
             access.scale, 0, false},
            uniform.number};
  }

  static int32_t EndOf(const Check& check) {
    return check.query.access.offset + check.query.access.size;
  }

  // A greater one is not within shared memory, or reaches into a descriptor's other fields.
  std::optional<int32_t> Distance(const Member& from, const Member& to) const {
    const auto distance = static_cast<int32_t>(to.number - from.number);
    const int32_t most = merged_[from.index].query.access.is_matrix() ? 1 << 13 : 1 << 18;
    return distance > -most && distance < most ? std::optional(distance) : std::nullopt;
  }

  bool Join(const Member& first, const Member& later) {
    constexpr int32_t kFurthestOffset = 1 << 22;
    const std::optional<int32_t> distance = Distance(first, later);
    const Check& check = merged_[later.index];
    const Access& access = check.query.access;
    if (!distance || access.offset > kFurthestOffset) return false;
    Check& kept = merged_[first.index];
    Access& furthest = kept.query.access;
    kept.stands_for_others = true;
    if (access.is_matrix() ? *distance <= furthest.matrix.advance
                           : *distance + EndOf(check) <= EndOf(kept))
      return true;
    kept.subject = check.at;
    if (access.is_matrix()) {
      furthest.matrix.advance = *distance;
    } else {
      furthest.offset = *distance + access.offset;
      furthest.size = access.size;
      furthest.writes = access.writes;
      furthest.is_atomic = access.is_atomic;
    }
    return true;
  }

  BlockValues values_;
  std::vector<Check> merged_;
  std::map<Key, Family> families_;
  std::vector<size_t> covered_;
};

}  // namespace

std::vector<Check> MergeSharedChecks(std::span<const Check> checks,
                                     std::span<const Instruction> code,
                                     std::span<const Block> blocks, int uniform_zero) {
  Merger merger(uniform_zero);
  auto check = checks.begin();
  for (const Block& block : blocks) {
    for (uint32_t i = block.begin; check != checks.end() && check->at < block.end; ++i) {
      while (check != checks.end() && check->at == i) merger.Add(*check++);
      merger.Step(code[i]);
    }
    merger.EndBlock();
  }
  return std::move(merger).Take();
}

}  // namespace cudaguard::instrument::sass
