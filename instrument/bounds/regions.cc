#include "instrument/bounds/regions.h"

#include <algorithm>
#include <numeric>
#include <span>
#include <unordered_map>
#include <utility>

#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

// Limits on moving loads up, each of which holds a register for longer.
constexpr int kMaxHoistedWords = 16;
constexpr int kMaxRegionsPassed = 4;
constexpr int64_t kMaxDistance = int64_t{1} << 28;

// An unknown number, known only by its identity, plus a constant.
struct Sum {
  int64_t unknown;
  int64_t offset;
};

// Tells which registers differ by a constant, at each point of a walk through one block.
class Numbering {
 public:
  explicit Numbering(const Values& values) : values_(values) {}

  Sum Of(const Operand& operand) {
    if (operand.IsPlainRegister()) {
      const auto it = written_.find(operand.reg);
      return it != written_.end() ? it->second : AtEntry(operand);
    }
    if (operand.kind != Operand::kSymbol) return Fresh();
    return {symbols_.try_emplace(operand.text, Fresh()).first->second.unknown, operand.value};
  }

  void Pass(const Statement& statement) {
    const std::optional<Displaced> sum = values_.AsDisplacement(statement);
    if (sum && statement.guard == kNoReg) {
      const Sum source = Of(*sum->operand);
      written_[statement.operands[0].reg] = {source.unknown, source.offset + sum->offset};
    } else {
      ForEachDefinition(statement, [&](Reg reg) { written_[reg] = Fresh(); });
    }
  }

 private:
  Sum Fresh() { return {--last_unknown_, 0}; }

  Sum AtEntry(const Operand& operand) const {
    const Displaced sum = values_.Undisplace(operand);
    return {sum.operand->reg, sum.offset};
  }

  const Values& values_;
  std::unordered_map<Reg, Sum> written_;
  NameMap<Sum> symbols_;
  int64_t last_unknown_ = 0;
};

// Schedules a run of statements, none of which is a barrier. Region r's addresses are computed at
// time 2r, and its statements run at time 2r + 1; within a time the order stays as it was.
class RunScheduler {
 public:
  RunScheduler(const Function& function, const CheckPlan& plan,
               const std::set<const Check*>& covered, Numbering& numbering, size_t begin,
               size_t end)
      : function_(function),
        plan_(plan),
        covered_(covered),
        numbering_(numbering),
        begin_(begin),
        nodes_(end - begin) {}

  void AppendTo(Schedule& schedule) {
    FindDependences();
    MarkAddressInputs();
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Place(i);
      numbering_.Pass(statement(i));
    }
    DelayAddressInputs();
    std::vector<size_t> order(nodes_.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](size_t a, size_t b) { return nodes_[a].time < nodes_[b].time; });
    int open_time = -1;
    for (const size_t i : order) {
      schedule.order.push_back(begin_ + i);
      if (nodes_[i].checks.empty()) continue;
      if (std::exchange(open_time, nodes_[i].time) != nodes_[i].time) {
        schedule.regions.push_back({.begin = schedule.order.size() - 1});
        for (Candidate& candidate : slots_[open_time / 2].candidates) {
          schedule.regions.back().groups.push_back(std::move(candidate.group));
        }
      }
      schedule.regions.back().end = schedule.order.size();
    }
  }

 private:
  struct Node {
    Effect effect = Effect::kPure;
    absl::InlinedVector<const Check*, 2> checks;
    absl::InlinedVector<size_t, 4> after;      // All that must come before it.
    absl::InlinedVector<size_t, 3> inputs;     // Those of them that it reads.
    absl::InlinedVector<size_t, 2> for_check;  // Those that its check reads.
    bool feeds_address = false;
    int time = 0;
  };
  struct Candidate {
    AccessGroup group;
    Sum base;
    int64_t predicate;
  };
  struct Slot {
    std::vector<Candidate> candidates;
    size_t accesses = 0;
    int hoisted_words = 0;
  };

  const Statement& statement(size_t i) const { return function_.body[begin_ + i]; }

  void FindDependences() {
    struct History {
      std::optional<size_t> writer;
      std::vector<size_t> readers;
    };
    std::unordered_map<Reg, History> registers;
    std::optional<size_t> last_store[3];  // To global, shared and local memory.
    for (size_t i = 0; i < nodes_.size(); ++i) {
      Node& node = nodes_[i];
      const Statement& current = statement(i);
      node.effect = EffectOf(current);
      for (const Check& check : plan_.checks[begin_ + i]) {
        if (!covered_.contains(&check)) node.checks.push_back(&check);
      }
      ForEachUse(current, [&](Reg reg) {
        History& history = registers[reg];
        history.readers.push_back(i);
        if (!history.writer) return;
        node.inputs.push_back(*history.writer);
        node.after.push_back(*history.writer);
        if (!node.checks.empty() && std::ranges::count(current.check_inputs, reg) != 0) {
          node.for_check.push_back(*history.writer);
        }
      });
      ForEachDefinition(current, [&](Reg reg) {
        History& history = registers[reg];
        if (history.writer) node.after.push_back(*history.writer);
        node.after.insert(node.after.end(), history.readers.begin(), history.readers.end());
        history = {.writer = i};
      });
      if (node.effect == Effect::kPure || current.Has("nc") || current.Has("const")) continue;
      const bool in[3] = {current.Has("global"), current.Has("shared"), current.Has("local")};
      const bool anywhere = !(in[0] || in[1] || in[2]) || node.effect > Effect::kStore;
      for (int space = 0; space < 3; ++space) {
        if (!in[space] && !anywhere) continue;
        if (last_store[space]) node.after.push_back(*last_store[space]);
        if (node.effect != Effect::kLoad) last_store[space] = i;
      }
    }
  }

  void MarkAddressInputs() {
    for (size_t i = nodes_.size(); i-- > 0;) {
      Node& node = nodes_[i];
      node.feeds_address &= node.effect <= Effect::kLoad && node.checks.empty();
      for (const size_t input : node.for_check) nodes_[input].feeds_address = true;
      if (!node.feeds_address) continue;
      for (const size_t input : node.inputs) nodes_[input].feeds_address = true;
    }
  }

  void Place(size_t i) {
    Node& node = nodes_[i];
    int time = 0;
    for (const size_t before : node.after) time = std::max(time, nodes_[before].time);
    if (node.feeds_address) {
      node.time = time + time % 2;
      now_ = std::max(now_, node.effect == Effect::kPure ? 0 : node.time);
      return;
    }
    for (const size_t input : node.for_check) time = std::max(time, nodes_[input].time + 1);
    const bool may_move_up = node.effect == Effect::kLoad && !node.checks.empty();
    time = std::max(time, may_move_up ? now_ - 2 * kMaxRegionsPassed : now_) | 1;
    while (!node.checks.empty() && !TryToJoin(i, time)) time += 2;
    node.time = time;
    now_ = std::max(now_, time);
  }

  bool TryToJoin(size_t i, int time) {
    if (slots_.size() <= static_cast<size_t>(time / 2)) slots_.resize(time / 2 + 1);
    Slot& slot = slots_[time / 2];
    const auto& checks = nodes_[i].checks;
    const int words = time < now_ ? static_cast<int>(checks[0]->access.size + 3) / 4 : 0;
    size_t groups = slot.candidates.size();
    for (const Check* check : checks) groups += FindGroup(slot, i, *check) == nullptr;
    if (groups > kMaxGroups || slot.accesses + checks.size() > kMaxAccesses ||
        (words != 0 && (slot.accesses == 0 || slot.hoisted_words + words > kMaxHoistedWords))) {
      return false;
    }
    slot.hoisted_words += words;
    slot.accesses += checks.size();
    for (const Check* check : checks) {
      const Sum base = numbering_.Of(*check->access.base);
      Candidate* candidate = FindGroup(slot, i, *check);
      if (candidate == nullptr) {
        candidate =
            &slot.candidates.emplace_back(Candidate{.base = base, .predicate = PredicateOf(i)});
      }
      candidate->group.members.push_back(
          {check, begin_ + i, base.offset - candidate->base.offset + check->access.offset});
    }
    return true;
  }

  int64_t PredicateOf(size_t i) {
    const Statement& current = statement(i);
    if (current.guard == kNoReg) return INT64_MAX;
    return numbering_.Of(Operand::Of(current.guard)).unknown * 2 + current.guard_negated;
  }

  static bool StandsAlone(const Access& access) {
    return access.size_register != kNoReg || access.skipped_if != nullptr ||
           access.skipped_if_zero != kNoReg;
  }

  Candidate* FindGroup(Slot& slot, size_t i, const Check& check) {
    const Access& access = check.access;
    const Sum base = numbering_.Of(*access.base);
    for (Candidate& candidate : slot.candidates) {
      const AccessGroup::Member& model = candidate.group.MostAligned();
      const Access& other = model.check->access;
      const int64_t offset = base.offset - candidate.base.offset + access.offset;
      if (base.unknown == candidate.base.unknown && PredicateOf(i) == candidate.predicate &&
          check.origin == model.check->origin && access.space == other.space &&
          check.is_observed == model.check->is_observed && access.lanes == other.lanes &&
          !StandsAlone(access) && !StandsAlone(other) && std::abs(offset) < kMaxDistance &&
          (offset - model.offset) % std::min(access.alignment, other.alignment) == 0) {
        return &candidate;
      }
    }
    return nullptr;
  }

  // They were placed as early as possible, to see what they allow, and now go as late as possible.
  void DelayAddressInputs() {
    std::vector<int> latest(nodes_.size(), INT32_MAX);
    for (size_t i = nodes_.size(); i-- > 0;) {
      Node& node = nodes_[i];
      if (node.feeds_address && node.effect == Effect::kPure) node.time = latest[i] & ~1;
      for (const size_t before : node.after) latest[before] = std::min(latest[before], node.time);
    }
  }

  const Function& function_;
  const CheckPlan& plan_;
  const std::set<const Check*>& covered_;
  Numbering& numbering_;
  const size_t begin_;
  std::vector<Node> nodes_;
  std::vector<Slot> slots_;
  int now_ = 0;
};

// Whole warps run such a block. Unless they also branch as one, ptxas stops computing the operands
// of its wgmma in uniform registers.
bool HasWarpgroupProduct(const Function& function, const Block& block) {
  return std::ranges::any_of(std::span(function.body).subspan(block.begin, block.end - block.begin),
                             [](const Statement& statement) {
                               return statement.Is("wgmma") && statement.guard == kNoReg;
                             });
}

void DescribeRegions(const Function& function, const Block& block, Schedule& schedule) {
  if (schedule.regions.empty()) return;
  std::set<Reg> live(block.live_out.begin(), block.live_out.end());
  const bool all_warp_wide = HasWarpgroupProduct(function, block);
  size_t position = schedule.order.size();
  const auto walk_back_to = [&](size_t stop) {
    bool warp_wide = false;
    while (position > stop) {
      const Statement& statement = function.body[schedule.order[--position]];
      if (statement.guard == kNoReg)
        ForEachDefinition(statement, [&](Reg reg) { live.erase(reg); });
      ForEachUse(statement, [&](Reg reg) { live.insert(reg); });
      warp_wide |= EffectOf(statement) == Effect::kWarpWide;
    }
    return warp_wide;
  };
  for (auto region = schedule.regions.rbegin(); region != schedule.regions.rend(); ++region) {
    region->block_begin = block.begin;
    walk_back_to(region->end);
    region->live_after.assign(live.begin(), live.end());
    region->warp_wide = walk_back_to(region->begin) || all_warp_wide;
    region->live_before.assign(live.begin(), live.end());
  }
}

}  // namespace

bool AccessGroup::IsSafe() const {
  return std::ranges::all_of(members, [](const Member& member) { return member.check->is_safe; });
}

int64_t AccessGroup::Low() const { return std::ranges::min(members, {}, &Member::offset).offset; }

int64_t AccessGroup::High() const {
  int64_t high = INT64_MIN;
  for (const Member& member : members)
    high = std::max(high, member.offset + member.check->access.size);
  return high;
}

const AccessGroup::Member& AccessGroup::MostAligned() const {
  return *std::ranges::max_element(members, {},
                                   [](const Member& m) { return m.check->access.alignment; });
}

Schedule ScheduleBlock(const Function& function, const Values& values, const CheckPlan& plan,
                       const Block& block, const std::set<const Check*>& covered) {
  Schedule schedule;
  Numbering numbering(values);
  for (size_t begin = block.begin; begin < block.end;) {
    size_t end = begin;
    bool has_checks = false;
    for (; end < block.end && EffectOf(function.body[end]) != Effect::kBarrier; ++end) {
      has_checks |= !plan.checks[end].empty();
    }
    if (has_checks) {
      RunScheduler(function, plan, covered, numbering, begin, end).AppendTo(schedule);
      begin = end;
    }
    for (; begin <= end && begin < block.end; ++begin) {
      numbering.Pass(function.body[begin]);
      schedule.order.push_back(begin);
    }
  }
  DescribeRegions(function, block, schedule);
  return schedule;
}

}  // namespace cudaguard::instrument
