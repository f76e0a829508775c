#include "instrument/sass/check_plan.h"

#include <algorithm>
#include <bit>
#include <bitset>
#include <set>
#include <tuple>

#include "base/align.h"
#include "instrument/bounds/register_limit.h"
#include "instrument/device/abi.h"
#include "instrument/sass/lending.h"
#include "instrument/sass/roots.h"
#include "instrument/sass/shared_merging.h"
#include "instrument/sass/tensor_routine.h"

namespace cudaguard::instrument::sass {
namespace {

constexpr int kReservedRegisters = 2;
// Each costs the host a little at every launch.
constexpr size_t kMostIntervals = 48;
// Past this many, tensor loads share caches as stores do.
constexpr size_t kMostLoadCaches = 24;

bool ReadsConstant(Instruction instruction, int offset) {
  return (instruction.opcode() == kUldc || instruction.opcode() == kLdc ||
          instruction[kForm] == 5) &&
         instruction[kConstantBank] == 0 && instruction[kConstantOffset] == offset;
}

bool FindsGridBarrier(Instruction instruction) {
  return ReadsConstant(instruction, kGridWorkspace);
}

bool PointsAtParameters(Instruction instruction) {
  return ReadsConstant(instruction, kParametersAddress);
}

class Planner {
 public:
  explicit Planner(const KernelCode& kernel) : kernel_(kernel), code_(kernel.instructions) {}

  std::optional<CheckPlan> Plan() && {
    FindChecks();
    ChooseScoreboard();
    if (!ChooseJudgeRegisters(false) && !ChooseJudgeRegisters(true)) return std::nullopt;
    if (!plan_.checks.empty()) {
      const std::vector<Block> blocks = FindBlocks(code_, kernel_.indirect_targets);
      AssignRoots(blocks);
      plan_.checks = MergeSharedChecks(plan_.checks, code_, blocks, kernel_.set->uniform_zero);
      ChoosePredicates(blocks);
      ChooseTestRegisters();
      LendRegisters(kernel_, blocks, plan_);
      DropThoseWithoutIds();
      HoldCaches();
    }
    AssignWindows();
    AssignMapKinds();
    return std::move(plan_);
  }

 private:
  bool Has(int opcode) const { return opcodes_[opcode]; }

  template <typename Predicate>
  void DropChecks(Predicate is_dropped) {
    plan_.unchecked_instructions += std::erase_if(plan_.checks, is_dropped);
  }

  void FindChecks() {
    for (const Instruction instruction : code_) opcodes_.set(instruction.opcode());
    const bool maps_change = std::ranges::any_of(code_, InvalidatesMap);
    for (uint32_t i = 0; i < code_.size(); ++i) {
      plan_.unchecked_instructions +=
          HasUncheckedAccess(code_[i]) && !CoverHopperAccesses(i, maps_change);
      const int guard = static_cast<int>(code_[i][kGuard]);
      if (const std::optional<Access> destination = DestinationOf(code_[i])) {
        plan_.checks.push_back({.at = i,
                                .subject = i,
                                .query = {.access = *destination, .guard = guard},
                                .stands_for_others = true});
      }
      if (code_[i].opcode() == kCallAbsolute && kernel_.calls_may_be_asserts) AnnounceCall(i);
      std::optional<Access> access = AccessOf(code_[i]);
      if (!access) continue;
      // An atomic on a byte or half is a loop of loads and atomics on the word around it.
      const bool in_loop = Has(kAtomCas) || Has(kAtomgCas) || Has(kAtomsCas);
      if (access->size == 4 && (access->is_atomic || (in_loop && !access->writes)))
        access->size = 1;
      if (const auto used = kernel_.used_bytes.find(i); used != kernel_.used_bytes.end()) {
        access->offset += static_cast<int32_t>(used->second) - 1;
        access->size = 1;
      }
      plan_.checks.push_back({i, i, {.access = *access, .guard = guard}});
    }
    DropChecks([&](const Check& check) {
      return kernel_.pinned[check.at] && !kernel_.listed_mbarriers.contains(check.at);
    });
  }

  // Returns whether their checks leave nothing out. Others wait for them, so none is denied.
  bool CoverHopperAccesses(uint32_t at, bool maps_change) {
    if (kernel_.set->generation != Generation::kHopper) return false;
    const auto accesses = HopperAccessesOf(code_[at]);
    for (const Access& access : accesses) {
      // What a thread has learnt of a map would be stale.
      if (access.adds_box && maps_change) return false;
      const int guard = access.has_uniform_guard ? kTrue : static_cast<int>(code_[at][kGuard]);
      plan_.checks.push_back({.at = at,
                              .subject = at,
                              .query = {.access = access, .guard = guard},
                              .stands_for_others = true});
    }
    return !accesses.empty();
  }

  // The call itself cannot move, so the test goes before one of the instructions that prepare it.
  void AnnounceCall(uint32_t call) {
    constexpr int kBeyondSharedMemory = 1 << 22;
    const uint32_t first = plan_.checks.empty() ? 1 : plan_.checks.back().at + 1;
    for (uint32_t i = call; code_[call][kGuard] == kTrue && i-- > first;) {
      if (code_[i].opcode() == kLepc || kernel_.pinned[i]) continue;
      if (code_[i].is_control()) return;
      const Access access{.space = Space::kShared, .offset = kBeyondSharedMemory, .size = 1};
      return plan_.checks.push_back({.at = i,
                                     .subject = call,
                                     .query = {access},
                                     .stands_for_others = true,
                                     .is_call = true});
    }
  }

  // The first of `count` new registers, or kZero if some launch might no longer fit.
  int AddRegisters(int count) {
    const int first = static_cast<int>(RoundUp(plan_.registers - kReservedRegisters, count));
    const uint32_t total = first + count + kReservedRegisters;
    if (Has(kSetMaxRegisters) || total > register_limit_) return kZero;
    plan_.registers = total;
    return first;
  }

  // What every warp has, even where the kernel divides its registers among them.
  int LeastRegisters() const {
    int64_t least = kernel_.registers;
    for (const Instruction instruction : code_) {
      if (instruction.opcode() == kSetMaxRegisters) least = std::min(least, instruction[{32, 10}]);
    }
    return static_cast<int>(least);
  }

  // Those that may be written or read while the judge runs, whatever it waits for. ptxas leaves out
  // a load's scoreboard if a later load's will do; with `counts_loads`, it gets ours.
  std::bitset<kZero + 1> BusyRegisters(bool counts_loads) {
    std::bitset<kZero + 1> busy = 0b11;
    const auto mark = [&](int64_t first, int count) {
      // Instructions without a result have 0 there.
      for (int64_t reg = first; first != 0 && reg < std::min<int64_t>(first + count, kZero); ++reg)
        busy.set(reg);
    };
    for (uint32_t i = 0; i < code_.size(); ++i) {
      const Instruction instruction = code_[i];
      const int opcode = instruction.opcode();
      const bool is_late =
          (opcode >= kFirstConversion && !instruction.is_control() && opcode != kNop &&
           opcode != kStl && opcode != kLdgsts && opcode != kS2UR) ||
          opcode == kLdsm;
      if (instruction.is_warpgroup_product()) {
        mark(instruction[kResult], kZero);
        if (instruction[kForm] == 6) mark(instruction[kA], 4);
      } else if (!is_late || instruction[kWriteBoard] != kNoScoreboard) {
        continue;
      } else if (counts_loads && CanBeCounted(opcode)) {
        plan_.loads_to_count.push_back(i);
      } else {
        mark(instruction[kResult],
             opcode >= kLd && opcode <= kLds ? RegistersMoved(instruction) : 4);
      }
    }
    return busy;
  }

  bool ChooseJudgeRegisters(bool counts_loads) {
    plan_.registers = kernel_.registers;
    if (plan_.checks.empty()) return true;
    std::bitset<kZero + 1> taken = BusyRegisters(counts_loads);
    const int usable = LeastRegisters() - kReservedRegisters;
    const auto take = [&](int& result, int count) {
      for (result = 0; result + count <= usable; result += count) {
        const std::bitset<kZero + 1> wanted = std::bitset<kZero + 1>((1 << count) - 1) << result;
        if ((taken & wanted).any()) continue;
        taken |= wanted;
        return true;
      }
      return (result = AddRegisters(count)) != kZero;
    };
    RoutineSetting& routine = plan_.routine;
    return take(routine.quad, 4) && take(routine.query, 2) &&
           std::ranges::all_of(routine.pairs, [&](int& pair) { return take(pair, 2); });
  }

  // Sharing one costs only time, unless the kernel counts its entries.
  void ChooseScoreboard() {
    std::array<int64_t, 8> costs{};
    for (const Instruction instruction : code_) {
      ++costs[instruction[kReadBoard]];
      costs[instruction[kWriteBoard]] += instruction.opcode() == kLdg ? 100 : 1;
      if (instruction.opcode() == kDepbar) costs[instruction[{44, 3}]] = INT32_MAX;
    }
    plan_.scoreboard =
        static_cast<int>(std::min_element(costs.begin(), costs.begin() + 6) - costs.begin());
  }

  // Nullopt if the stack pointer may be anywhere else than that far below the top, at some check.
  std::optional<int> FixedFrame() const {
    std::optional<int> frame;
    bool is_at_start = true;
    for (uint32_t i = 0; i < code_.size(); ++i) {
      const Instruction instruction = code_[i];
      const int opcode = instruction.opcode();
      is_at_start &= !instruction.is_control() && i < plan_.checks[0].at;
      if (instruction[kResult] != kStackPointer || SetsStackPointer(instruction) ||
          instruction.is_control() || (opcode >= kUniform && opcode < kFirstConversion))
        continue;
      const bool adds_number =
          (opcode == kViadd || (opcode == kIadd3 && instruction[kC] == kZero)) &&
          instruction[kForm] == Source::kNumber && instruction[kA] == kStackPointer;
      if (frame || !is_at_start || !adds_number || instruction[kGuard] != kTrue)
        return std::nullopt;
      frame = -static_cast<int>(instruction.Signed(kImmediate));
    }
    return frame;
  }

  void ChooseScratch(bool is_needed) {
    const auto names_stack_pointer = [](Instruction i) {
      return i[kResult] == kStackPointer && i.opcode() < kUniform && i.opcode() != kMov;
    };
    if (kernel_.stack_bytes == 0 && !Has(kLdl) && !Has(kStl) &&
        std::ranges::none_of(code_, names_stack_pointer)) {
      plan_.scratch = kStackPointer;
      plan_.must_restore_stack_pointer = Has(kCallAbsolute);
    } else if (is_needed) {
      const int frame = FixedFrame().value_or(0);
      plan_.scratch = AddForTests(1, frame != 0 ? Keep::kOccupancy : Keep::kBlockSize);
      if (plan_.scratch != kZero || frame == 0) return;
      plan_.scratch = kStackPointer;
      plan_.frame_bytes = frame;
      plan_.must_restore_stack_pointer = true;
    }
  }

  int AddForTests(int count, Keep keep = Keep::kBlockSize) {
    const bool costs_occupancy =
        RoundUp(plan_.registers, count) + count > RegisterLimit(plan_.registers, Keep::kOccupancy);
    return kernel_.shortage.of_registers || (keep == Keep::kOccupancy && costs_occupancy)
               ? kZero
               : AddRegisters(count);
  }

  void ChooseTestRegisters() {
    const auto needs_bound = [&](const Check& check) { return check.needs_bound(*kernel_.set); };
    // Only to keep a predicate, it is not worth fewer warps.
    const bool is_operand = !kernel_.set->has_constant_operands ||
                            std::ranges::any_of(plan_.checks, &Check::is_rootless);
    if (std::ranges::any_of(plan_.checks, needs_bound))
      plan_.bound = AddForTests(2, is_operand ? Keep::kBlockSize : Keep::kOccupancy);
    if (std::ranges::any_of(plan_.checks, &Check::needs_address)) plan_.address = AddForTests(2);
    ChooseScratch(std::ranges::any_of(plan_.checks, &Check::needs_scratch));
  }

  // An id is a stub's place, so the stubs' lengths are bounded here.
  void DropThoseWithoutIds() {
    size_t instructions = 0;
    DropChecks([&](const Check& check) {
      instructions += 16 + (check.query.access.is_matrix() ? 64 : 0) +
                      (check.borrows_predicate || !check.loan.pairs.empty() ? 16 : 0);
      return instructions > Query::kMostIds;
    });
  }

  bool GiveRoots(Check& check, const Roots& roots) {
    const size_t count = roots.parameters.size();
    if (count == 0 || count > kMostRootsOfSite ||
        roots.parameters.back() + 8 > kernel_.header_offset)
      return false;
    std::vector<uint32_t>& all = plan_.root_offsets;
    size_t first =
        std::search(all.begin(), all.end(), roots.parameters.begin(), roots.parameters.end()) -
        all.begin();
    // Each set of roots needs at least one window.
    const bool is_new = !root_sets_.contains({first, count});
    const size_t roots_then = std::max(all.size(), first + count),
                 intervals_then = least_intervals_ + (is_new ? count : 0);
    if (roots_then > Query::kMostSlots ||
        ParameterBytes(roots_then, intervals_then) > kernel_.parameter_room)
      return false;
    if (first == all.size())
      all.insert(all.end(), roots.parameters.begin(), roots.parameters.end());
    root_sets_.insert({first, count});
    least_intervals_ = intervals_then;
    check.query.first_root = static_cast<int>(first);
    check.query.root_count = static_cast<int>(count);
    return true;
  }

  void GiveCache(Check& check, const Roots& roots) {
    // Each costs every thread a store as it starts. Virtual functions have many sources.
    const size_t most = roots.callee == 0 ? 16 : 56;
    const Access& access = check.query.access;
    // A cache is for one size. Past the limit, sources share the first that has theirs.
    const uint64_t source = roots.parameters.empty() ? uint64_t{roots.callee} << 32 | roots.source
                                                     : roots.parameters[0] << 16;
    auto slot = caches_.lower_bound({access.size, caches_.size() < most ? source : 0});
    if (slot == caches_.end() || slot->first.first != access.size ||
        (slot->first.second != source && caches_.size() < most)) {
      slot = caches_.insert({{access.size, source}, plan_.cache_count++}).first;
    }
    check.query.first_root = slot->second;
  }

  void AssignRoots(std::span<const Block> blocks) {
    std::vector<uint32_t> sites;
    for (const Check& check : plan_.checks) {
      if (check.is_global()) sites.push_back(check.at);
    }
    const std::vector<Roots> roots =
        TraceRoots(code_, blocks, sites, kernel_.relocated, static_cast<int>(kernel_.registers),
                   kernel_.set->uniform_zero);
    auto next = roots.begin();
    for (Check& check : plan_.checks) {
      if (!check.is_global()) continue;
      if (!GiveRoots(check, *next)) GiveCache(check, *next);
      ++next;
    }
    GiveMapCaches();
    DropChecks([](const Check& check) { return check.query.first_root >= Query::kMostSlots; });
  }

  // A kernel has many stores for one map, and ptxas keeps that in one register.
  void GiveMapCaches() {
    std::map<int, int> by_register;
    size_t loads = 0;
    int slot = 0;
    for (Check& check : plan_.checks) {
      const Access& access = check.query.access;
      if (access.is_tensor_copy()) {
        slot = !access.writes && loads++ < kMostLoadCaches
                   ? plan_.cache_count
                   : by_register.try_emplace(access.uniform_base, plan_.cache_count).first->second;
        plan_.cache_count = std::max(plan_.cache_count, slot + 1);
      }
      if (access.is_tensor_copy() || access.adds_box) check.query.first_root = slot;
    }
    plan_.routine.recent_maps = plan_.cache_count;
    if (loads != 0 || !by_register.empty()) plan_.cache_count += kRecentMaps;
  }

  void ChoosePredicates(std::span<const Block> blocks) {
    const std::vector<uint8_t> live = LivePredicates(code_, blocks);
    for (Check& check : plan_.checks) {
      const unsigned dead = kernel_.shortage.of_predicates ? 0 : ~live[check.at] & 127U;
      const unsigned needed =
          1U << (check.query.guard & 7) | 1U << (check.query.access.condition & 7) |
          (check.query.access.is_atomic ? 1U << code_[check.at][kPredicateResult] : 0);
      check.borrows_predicate = dead == 0;
      check.predicate = std::countr_zero(dead != 0 ? dead : ~needed);
      check.second_predicate = std::min(std::countr_zero(dead & (dead - 1)), kTrue);
      if (!check.stands_for_others) check.query.allowed = check.predicate;
    }
  }

  // The caches with the most sites first, and never at the cost of occupancy.
  void HoldCaches() {
    std::vector<int> sites(plan_.cache_count);
    for (const Check& check : plan_.checks) {
      if (check.refills()) ++sites[check.query.first_root];
    }
    const uint32_t limit =
        std::min(register_limit_, RegisterLimit(plan_.registers, Keep::kOccupancy));
    while (!Has(kSetMaxRegisters) && !Has(kCallAbsolute) && !kernel_.shortage.of_registers &&
           RoundUp(plan_.registers, 2) + 4 <= limit) {
      const auto most = std::ranges::max_element(sites);
      if (most == sites.end() || *most == 0) return;
      *most = 0;
      plan_.held_caches[static_cast<int>(most - sites.begin())] = {AddRegisters(2),
                                                                   AddRegisters(2)};
    }
  }

  static size_t ParameterBytes(size_t roots, size_t intervals) {
    return sizeof(LaunchHeader) + sizeof(SharedFacts) + roots * sizeof(RootFacts) +
           intervals * sizeof(Interval);
  }

  // A window for each offset and size if there is room. Else near offsets share one, which sends
  // some accesses near an end to the judge.
  void AssignWindows() {
    using Key = std::tuple<int, int, int64_t, int>;
    const auto key_of = [](const Query& query, int shift) {
      const int64_t offset = int64_t{query.access.offset} + (1 << 23);
      return Key{query.first_root, query.root_count, offset >> shift,
                 shift == 0 ? query.access.size : 0};
    };
    std::map<Key, Patches::Window> windows;
    size_t intervals = 0;
    int shift = 0;
    for (;; shift += 4) {
      windows.clear();
      intervals = 0;
      for (const Check& check : plan_.checks) {
        const Query& query = check.query;
        if (query.root_count == 0) continue;
        const Patches::Window own{static_cast<uint8_t>(query.first_root),
                                  static_cast<uint8_t>(query.root_count), query.access.offset,
                                  query.access.offset + query.access.size};
        const auto [entry, is_new] = windows.try_emplace(key_of(query, shift), own);
        entry->second.low = std::min(entry->second.low, own.low);
        entry->second.high = std::max(entry->second.high, own.high);
        intervals += is_new ? query.root_count : 0;
      }
      plan_.parameter_bytes = ParameterBytes(plan_.root_offsets.size(), intervals);
      if (intervals <= least_intervals_ ||
          (intervals <= kMostIntervals && plan_.parameter_bytes <= kernel_.parameter_room))
        break;
    }
    std::map<Key, int> places;
    size_t place = kernel_.set->parameters + kernel_.header_offset +
                   ParameterBytes(plan_.root_offsets.size(), 0);
    for (const auto& [key, window] : windows) {
      plan_.windows.push_back(window);
      places[key] = static_cast<int>(place);
      place += window.root_count * sizeof(Interval);
    }
    for (Check& check : plan_.checks) {
      if (check.query.root_count != 0) check.intervals = places[key_of(check.query, shift)];
    }
  }

  // The host can measure the maps that are parameters, which is much quicker.
  void AssignMapKinds() {
    if (std::ranges::none_of(code_, PointsAtParameters)) return;
    std::vector<uint8_t>& kinds = plan_.map_kinds;
    const size_t first = kernel_.set->parameters + kernel_.header_offset + plan_.parameter_bytes;
    for (Check& check : plan_.checks) {
      const Access& access = check.query.access;
      if (!access.is_tensor_copy()) continue;
      const uint8_t kind = MapKind(access.rank, access.is_im2col);
      const size_t index = std::ranges::find(kinds, kind) - kinds.begin();
      if (index == kinds.size()) {
        if (plan_.parameter_bytes + sizeof(ApprovedMaps) > kernel_.parameter_room) continue;
        kinds.push_back(kind);
        plan_.parameter_bytes += sizeof(ApprovedMaps);
      }
      check.approved_maps = static_cast<int>(first + index * sizeof(ApprovedMaps));
    }
  }

  const KernelCode& kernel_;
  const std::vector<Instruction>& code_;
  std::bitset<512> opcodes_;
  // A grid that waits for itself needs all its blocks resident.
  const uint32_t register_limit_ =
      std::ranges::any_of(code_, FindsGridBarrier)
          ? RegisterLimit(kernel_.registers, Keep::kOccupancy)
          : std::max(RegisterLimit(kernel_.registers, Keep::kBlockSize),
                     kernel_.most_threads != 0 ? RegistersForWarps((kernel_.most_threads + 31) / 32)
                                               : 0);
  CheckPlan plan_;
  std::set<std::pair<size_t, size_t>> root_sets_;
  size_t least_intervals_ = 0;
  std::map<std::pair<int, uint64_t>, int> caches_;  // By size and source.
};

}  // namespace

std::optional<CheckPlan> PlanChecks(const KernelCode& kernel) { return Planner(kernel).Plan(); }

}  // namespace cudaguard::instrument::sass
