#include "instrument/bounds/function_rewriter.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "instrument/bounds/heap_calls.h"
#include "instrument/bounds/loop_ranges.h"
#include "instrument/bounds/region_writer.h"
#include "instrument/bounds/register_limit.h"
#include "instrument/bounds/stand_ins.h"
#include "instrument/bounds/twins.h"
#include "instrument/ptx/branches.h"
#include "instrument/ptx/calls.h"
#include "instrument/ptx/contraction.h"
#include "instrument/ptx/effects.h"
#include "instrument/ptx/lock_step.h"
#include "instrument/races/observation_writer.h"
#include "instrument/races/synchronisation.h"

namespace cudaguard::instrument {
namespace {

// Each costs the host a little at every launch.
constexpr size_t kMaxParameterRoots = 64;
constexpr size_t kMaxLimits = 32;

uint32_t RegistersByLaunchBounds(const Function& kernel) {
  const auto product = [&](absl::string_view directive) {
    const auto found = kernel.directives.find(directive);
    uint64_t result = found != kernel.directives.end();
    for (size_t i = 0; result != 0 && i < found->second.size(); ++i) result *= found->second[i];
    return result;
  };
  const uint64_t threads = std::max(product(".maxntid"), product(".reqntid"));
  return RegistersForWarps((threads + 31) / 32 * std::max<uint64_t>(product(".minnctapersm"), 1));
}

// ptxas uses all the registers that it is allowed, at a cost in occupancy, so it is allowed what
// checks typically take.
void LimitRegisters(Function& kernel, const Allowance& allowance, const CheckPlan& plan) {
  constexpr uint32_t kForTests = 8, kPerCache = 8, kMostCaches = 3, kTypicalLeast = 16;
  uint32_t limit = allowance.register_limit != 0 ? allowance.register_limit : UINT32_MAX;
  if (allowance.original_registers != 0) {
    // A smaller kernel loses more by lower occupancy than by spilling for the race checks.
    const bool needs_more = plan.has_shared_accesses && allowance.original_registers >= 48;
    const uint32_t wanted = std::max(allowance.original_registers, kTypicalLeast) +
                            kForTests * (needs_more ? 2 : 1) +
                            kPerCache * std::min<uint32_t>(plan.cache_owners.size(), kMostCaches);
    limit = std::min(limit, RegisterLimit(wanted, Keep::kOccupancy));
  }
  if (limit == UINT32_MAX) return;
  // Ours overrides the limit that launch bounds imply, so it must keep within that.
  limit = std::min(limit, std::max(RegistersByLaunchBounds(kernel), allowance.original_registers));
  std::vector<int64_t>& stated = kernel.directives[".maxnreg"];
  stated.resize(1, limit);
  stated[0] = std::min<int64_t>(stated[0], limit);
}

// ptxas does this only in a kernel without fences, and the slow path has some.
void DropUnusedAtomicResults(Function& kernel, Module& module) {
  std::vector<bool> is_read(kernel.registers.size());
  for (const Statement& statement : kernel.body) {
    if (statement.Is("fence") || statement.Is("membar") || statement.Is("call")) return;
    ForEachUse(statement, [&](Reg reg) { is_read[reg] = true; });
  }
  for (Statement& statement : kernel.body) {
    if (!statement.Is("atom") || statement.operands.size() != 3 ||
        !statement.operands[0].IsPlainRegister() || is_read[statement.operands[0].reg] ||
        statement.Has("exch") || statement.Has("acquire") || statement.Has("acq_rel")) {
      continue;
    }
    statement.opcode =
        module.Keep(absl::StrCat("red", statement.opcode.substr(statement.name().size())));
    statement.operands.erase(statement.operands.begin());
  }
}

class BodyWriter {
 public:
  BodyWriter(Function& function, ModuleContext& context, const CheckPlan& plan, bool passes_frame,
             size_t max_limits)
      : function_(function),
        context_(context),
        module_(context.module),
        plan_(plan),
        shares_frame_(passes_frame || !function.is_kernel),
        symbols_(function, context.variables),
        values_(function, symbols_),
        blocks_(FindBlocks(function)),
        out_(function),
        tests_(function, plan, out_, max_limits, context, shares_frame_),
        observation_(
            function, values_, out_, kFrameRegister,
            plan.has_shared_accesses || (shares_frame_ && context.has_shared_memory),
            [&](const Statement& statement) { return context.AddSite(function, statement); }),
        regions_(function, values_, plan, tests_, out_, observation_, shares_frame_,
                 context.relies_on_lock_step ||
                     std::ranges::any_of(function.body, [&](const Statement& s) {
                       return PartialWarpMask(s, values_).has_value();
                     })) {
    if (passes_frame && function.is_kernel && context.synchronises) observation_.observed();
  }

  void Describe(RewrittenFunction& result) const {
    result.limits = tests_.limits();
    result.defeated_checks = DefeatedChecks(function_, values_);
    if (plan_.has_shared_accesses)
      result.sampled_checks = Sample::kRaces | Sample::kRacesInWarps | Sample::kUnwritten;
    const auto synchronises = [&](const Statement& s) { return SyncOf(s, values_) != Sync::kNone; };
    if (observation_.is_needed() && std::ranges::any_of(function_.body, synchronises))
      result.sampled_checks |= Sample::kBarriers;
  }

  void Write() {
    for (size_t i = 0; i < blocks_.size(); ++i) {
      const Schedule schedule = ScheduleBlock(function_, values_, plan_, blocks_[i], {});
      const std::optional<Loop> loop = AsSimpleLoop(function_, blocks_, i);
      if (loop && !schedule.regions.empty() && !IsRemainder(blocks_[i])) {
        WriteLoop(*loop, schedule);
      } else {
        WriteSchedule(schedule, 0, schedule.order.size());
      }
    }
    observation_.WriteEnd();
    out_.WriteTo(CodeWriter::kPrologue);
    if (function_.is_kernel) WriteFrame();
    observation_.WritePrologue(function_.is_kernel ? kLaunchParameter : "",
                               [&] { regions_.StoreLaunch(); });
    tests_.WritePrologue();
  }

  // Replaces the body, and returns the variables that the new one needs.
  std::vector<Item> Finish() {
    std::vector<Item> data;
    ParseItems(regions_.DescriptorTable() + observation_.Table(), module_, data);
    if (has_frame_) function_.variables.push_back(FrameRegisterDeclaration(module_));
    out_.Finish(module_);
    return data;
  }

 private:
  void WriteSchedule(const Schedule& schedule, size_t position, size_t end) {
    const auto copy_up_to = [&](size_t stop) {
      for (; position < stop; ++position) {
        const size_t index = schedule.order[position];
        const Statement& statement = function_.body[index];
        if (CalleeOf(statement) == "__assertfail") TellOfAssert(statement);
        if (statement.Is("call") && statement.extra != kNoReg) HandDownHeader(statement);
        observation_.Copy(index);
        if (statement.Is("call") && context_.frees && shares_frame_)
          reload_at_ = SequenceOf(function_, index).end;
        if (index + 1 == reload_at_) tests_.ReloadCachesIfFreed();
      }
    };
    for (const Region& region : schedule.regions) {
      copy_up_to(region.begin);
      regions_.Write(region,
                     std::span(schedule.order).subspan(region.begin, region.end - region.begin));
      position = region.end;
    }
    copy_up_to(end);
  }

  // A kernel launched from the device reports as part of this launch.
  void HandDownHeader(const Statement& call) {
    const std::string launch = tests_.LaunchAddress();
    for (size_t field = 0; field < offsetof(LaunchHeader, sample); field += sizeof(uint64_t)) {
      out_.Line(
          "st.u64 [$0+$1], $2", out_.Name(call.extra), field,
          out_.Compute(64, "ld.param::entry.u64", absl::StrCat("[", launch, "+", field, "]")));
    }
  }

  void TellOfAssert(const Statement& call) {
    const std::string launch = tests_.LaunchAddress();
    const auto header = [&](size_t field) {
      return out_.Compute(64, "ld.param::entry.u64", absl::StrCat("[", launch, "+", field, "]"));
    };
    const std::string runtime = header(offsetof(LaunchHeader, runtime));
    std::string tells = out_.Compute(1, "setp.ne.u64", runtime, 0);
    if (call.guard != kNoReg) {
      tells = out_.Compute(1, "and.pred", tells,
                           absl::StrCat(call.guard_negated ? "!" : "", out_.Name(call.guard)));
    }
    const std::string mailbox = out_.Compute(64, "mov.b64", 0);
    out_.Line("@$0 ld.global.u64 $1, [$2+$3]", tells, mailbox, runtime, offsetof(Runtime, mailbox));
    const auto store = [&](int bits, size_t field, const std::string& value) {
      out_.Line("@$0 st.volatile.global.u$1 [$2+$3], $4", tells, bits, mailbox,
                offsetof(Mailbox, failed_assert) + field, value);
    };
    store(64, offsetof(FailedAssert, sequence), header(offsetof(LaunchHeader, sequence)));
    store(32, offsetof(FailedAssert, site), absl::StrCat(context_.AddSite(function_, call)));
    store(32, offsetof(FailedAssert, tag), header(offsetof(LaunchHeader, tag)));
    out_.Line("membar.sys");
  }

  // The compiler follows an unrolled loop with one for the last few rounds, too few to repay a
  // test.
  bool IsRemainder(const Block& block) {
    const auto is_pragma = [](const Statement& s) {
      return absl::StrContains(s.opcode, "\"nounroll\"");
    };
    const bool rolled =
        std::any_of(&function_.body[block.begin], &function_.body[block.end - 1], is_pragma);
    return std::exchange(after_unrolled_loop_, !rolled) && rolled;
  }

  void WriteLoop(const Loop& loop, const Schedule& checked) {
    const Block& block = *loop.block;
    size_t labels = 0;
    for (; function_.body[block.begin + labels].kind == Statement::kLabel; ++labels) {
      out_.Copy(function_.body[block.begin + labels]);
    }
    LoopRanges ranges(function_, values_, loop, tests_, out_);
    std::vector<Subject> ends;
    std::set<const Check*> covered;
    bool is_observed = false;
    for (const Region& region : checked.regions) {
      for (const AccessGroup& group : region.groups) {
        const std::vector<Subject> found =
            group.IsSafe() ? std::vector<Subject>() : ranges.Ends(group);
        if (found.empty() && !group.IsSafe()) continue;
        is_observed |= group.IsObserved();
        ends.insert(ends.end(), found.begin(), found.end());
        for (const auto& member : group.members) covered.insert(member.check);
      }
    }
    const std::string fallback = out_.NewLabel(), after = out_.NewLabel();
    const auto write_version = [&](const Schedule& schedule, const std::string& head,
                                   bool is_cold) {
      out_.Label(head);
      if (is_cold) out_.Line(".pragma \"nounroll\"");
      WriteSchedule(schedule, labels, schedule.order.size() - 1);
      Statement branch = function_.body[block.end - 1];
      if (loop.repeats_if_taken) branch.operands[0].text = module_.Keep(head);
      out_.Copy(branch);
      out_.Line("bra $0", loop.repeats_if_taken ? after : head);
    };
    if (!covered.empty()) {
      const auto is_warp_wide = [](const Statement& s) { return EffectOf(s) == Effect::kWarpWide; };
      const std::string lanes = regions_.LanesInStep();
      if (tests_.RefreshCaches(ends)) regions_.Reconverge(lanes);
      const std::string failed = ends.empty() ? "" : ranges.OrUnsound(tests_.Test(ends));
      regions_.BranchIfFailed(
          is_observed ? regions_.OrObserved(failed) : failed,
          std::any_of(&function_.body[block.begin], &function_.body[block.end - 1], is_warp_wide),
          fallback);
      write_version(ScheduleBlock(function_, values_, plan_, block, covered), out_.NewLabel(),
                    false);
    }
    write_version(checked, fallback, !covered.empty());
    out_.Label(after);
  }

  void WriteFrame() {
    if (out_.IsEmpty(CodeWriter::kCold) && !shares_frame_) return;
    has_frame_ = true;
    out_.Line(".local .align $0 .b8 __cudaguard_frame[$1]", alignof(Frame),
              shares_frame_ ? sizeof(Frame) : offsetof(Frame, arrays));
    out_.Line("mov.u32 $0, __cudaguard_frame", kFrameRegister);
    if (!shares_frame_) return;
    regions_.StoreLaunch();
    out_.Line("st.local.u64 [$0+$1], 0", kFrameRegister, offsetof(Frame, observation.block));
    for (size_t at = offsetof(Frame, kept); at < sizeof(Frame); at += sizeof(RootBounds))
      out_.Line("st.local.v2.u64 [$0+$1], {0, 0}", kFrameRegister, at);
    out_.Line("st.local.u32 [$0+$1], $2", kFrameRegister, offsetof(Frame, array_count),
              plan_.arrays.size());
    for (size_t i = 0; i < plan_.arrays.size(); ++i) {
      const BoundsTests::Bounds bounds = tests_.BoundsOf(plan_.arrays[i], true, 64);
      out_.Line("st.local.u64 [$0+$1], $2; st.local.u64 [$0+$1+8], $3", kFrameRegister,
                offsetof(Frame, arrays) + i * sizeof(RootBounds), bounds.begin, bounds.end);
    }
  }

  Function& function_;
  ModuleContext& context_;
  Module& module_;
  const CheckPlan& plan_;
  const bool shares_frame_;
  const Symbols symbols_;
  const Values values_;
  const std::vector<Block> blocks_;
  CodeWriter out_;
  BoundsTests tests_;
  ObservationWriter observation_;
  RegionWriter regions_;
  bool after_unrolled_loop_ = false;
  bool has_frame_ = false;
  size_t reload_at_ = 0;
};

}  // namespace

bool WouldSpill(const Function& kernel, const Allowance& allowance) {
  // Below this, values are few enough to be reloaded cheaply.
  constexpr uint32_t kLeastToMatter = 96, kForChecks = 12;
  const uint32_t limit = std::min(allowance.register_limit, RegistersByLaunchBounds(kernel));
  return allowance.original_registers >= kLeastToMatter && allowance.register_limit != 0 &&
         allowance.original_registers + kForChecks > limit &&
         std::ranges::any_of(kernel.body,
                             [](const Statement& s) { return s.Is("mma") || s.Is("wmma"); });
}

RewrittenFunction RewriteFunction(Function function, ModuleContext& context,
                                  const Allowance& allowance, bool passes_frame) {
  const size_t room = allowance.parameter_bytes;
  passes_frame |= FollowHeapCalls(function, context);
  DropNeedlessLabels(function);
  PinContractions(function, Symbols(function, context.variables), context.module);
  if (function.is_kernel && !passes_frame) DropUnusedAtomicResults(function, context.module);
  PredicateShortBranches(function);
  RequireStableWarps(function, Symbols(function, context.variables), context.module);
  const bool copies_boxes = AddStandIns(function, context.module);
  const CheckPlan plan =
      PlanChecks(function, context, std::min(room / sizeof(RootBounds), kMaxParameterRoots));
  const size_t bounds_bytes = plan.parameter_roots.size() * sizeof(RootBounds);
  if (function.is_kernel) {
    LimitRegisters(function, allowance, plan);
  } else {
    MakeTwin(function, context.module);
  }
  BodyWriter writer(function, context, plan, passes_frame,
                    std::min((room - bounds_bytes) / sizeof(LimitValues), kMaxLimits));
  writer.Write();
  RewrittenFunction result{.parameter_roots = plan.parameter_roots,
                           .other_traits = plan.other_traits,
                           .cell_log = plan.cell_log,
                           .unchecked_instructions = plan.unchecked_instructions,
                           .looks_up = !plan.cache_owners.empty()};
  writer.Describe(result);
  for (const uint32_t root : plan.parameter_roots) {
    const auto traits = plan.traits_by_root.find(root);
    result.root_traits.push_back(traits != plan.traits_by_root.end() ? traits->second : 0);
  }
  if (function.is_kernel) {
    const size_t bytes =
        sizeof(LaunchHeader) + bounds_bytes + result.limits.size() * sizeof(LimitValues);
    function.signature.parameters.push_back(
        {.text = context.module.Keep(
             absl::StrCat(".param .align 8 .b8 ", kLaunchParameter, "[", bytes, "]"))});
  }
  result.data = writer.Finish();
  if (copies_boxes) RemoveStandIns(function);
  result.function = std::move(function);
  return result;
}

}  // namespace cudaguard::instrument
