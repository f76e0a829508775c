#include "instrument/bounds/function_rewriter.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "instrument/bounds/loop_ranges.h"
#include "instrument/bounds/region_writer.h"
#include "instrument/bounds/register_limit.h"
#include "instrument/bounds/twins.h"
#include "instrument/ptx/branches.h"
#include "instrument/ptx/contraction.h"
#include "instrument/ptx/effects.h"
#include "instrument/ptx/lock_step.h"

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
    const uint32_t wanted = std::max(allowance.original_registers, kTypicalLeast) + kForTests +
                            kPerCache * std::min<uint32_t>(plan.cache_owners.size(), kMostCaches);
    limit = std::min(limit, RegisterLimit(wanted, Keep::kOccupancy));
  }
  if (limit == UINT32_MAX) return;
  // Ours overrides the limit that launch bounds imply, so it must keep within that.
  limit = std::min(limit, std::max(RegistersByLaunchBounds(kernel), allowance.original_registers));
  std::vector<int64_t>& stated = kernel.directives[".maxnreg"];
  stated = {stated.empty() ? limit : std::min<int64_t>(stated[0], limit)};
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
  BodyWriter(Function& function, const ModuleContext& context, const CheckPlan& plan,
             bool shares_frame, size_t max_limits)
      : function_(function),
        module_(context.module),
        plan_(plan),
        shares_frame_(shares_frame),
        symbols_(function, context.variables),
        values_(function, symbols_),
        blocks_(FindBlocks(function)),
        out_(function),
        tests_(function, plan, out_, max_limits),
        regions_(function, values_, plan, tests_, out_, shares_frame, context.relies_on_lock_step) {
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
    out_.WriteTo(CodeWriter::kPrologue);
    if (function_.is_kernel) WriteFrame();
    tests_.WritePrologue();
  }

  const std::vector<Limit>& limits() const { return tests_.limits(); }

  // Replaces the body, and returns the variables that the new one needs.
  std::vector<Item> Finish() {
    std::vector<Item> data;
    ParseItems(regions_.DescriptorTable(), module_, data);
    if (has_frame_) function_.variables.push_back(FrameRegisterDeclaration(module_));
    out_.Finish(module_);
    return data;
  }

 private:
  void WriteSchedule(const Schedule& schedule, size_t position, size_t end) {
    const auto copy_up_to = [&](size_t stop) {
      for (; position < stop; ++position) out_.Copy(function_.body[schedule.order[position]]);
    };
    for (const Region& region : schedule.regions) {
      copy_up_to(region.begin);
      regions_.Write(region,
                     std::span(schedule.order).subspan(region.begin, region.end - region.begin));
      position = region.end;
    }
    copy_up_to(end);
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
    for (const Region& region : checked.regions) {
      for (const AccessGroup& group : region.groups) {
        const std::vector<Subject> found = ranges.Ends(group);
        if (found.empty()) continue;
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
    if (!ends.empty()) {
      const auto is_warp_wide = [](const Statement& s) { return EffectOf(s) == Effect::kWarpWide; };
      const std::string lanes = regions_.LanesInStep();
      tests_.RefreshCaches(ends);
      regions_.Reconverge(lanes);
      regions_.BranchIfFailed(
          ranges.OrUnsound(tests_.Test(ends)),
          std::any_of(&function_.body[block.begin], &function_.body[block.end - 1], is_warp_wide),
          fallback);
      write_version(ScheduleBlock(function_, values_, plan_, block, covered), out_.NewLabel(),
                    false);
    }
    write_version(checked, fallback, !ends.empty());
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
    out_.Line("st.local.u32 [$0+$1], $2", kFrameRegister, offsetof(Frame, array_count),
              plan_.arrays.size());
    for (size_t i = 0; i < plan_.arrays.size(); ++i) {
      const BoundsTests::Bounds bounds = tests_.BoundsOf(plan_.arrays[i], true, 64);
      out_.Line("st.local.u64 [$0+$1], $2; st.local.u64 [$0+$1+8], $3", kFrameRegister,
                offsetof(Frame, arrays) + i * sizeof(RootBounds), bounds.begin, bounds.end);
    }
  }

  Function& function_;
  Module& module_;
  const CheckPlan& plan_;
  const bool shares_frame_;
  const Symbols symbols_;
  const Values values_;
  const std::vector<Block> blocks_;
  CodeWriter out_;
  BoundsTests tests_;
  RegionWriter regions_;
  bool after_unrolled_loop_ = false;
  bool has_frame_ = false;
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
  const size_t sites_before = context.sites.size();
  RequireStableWarps(function, Symbols(function, context.variables), context.module);
  DropNeedlessLabels(function);
  PinContractions(function, Symbols(function, context.variables), context.module);
  if (function.is_kernel && !passes_frame) DropUnusedAtomicResults(function, context.module);
  PredicateShortBranches(function);
  const CheckPlan plan =
      PlanChecks(function, context, std::min(room / sizeof(RootBounds), kMaxParameterRoots));
  const size_t bounds_bytes = plan.parameter_roots.size() * sizeof(RootBounds);
  if (function.is_kernel) {
    LimitRegisters(function, allowance, plan);
  } else {
    MakeTwin(function, context.module);
  }
  BodyWriter writer(function, context, plan, passes_frame || !function.is_kernel,
                    std::min((room - bounds_bytes) / sizeof(LimitValues), kMaxLimits));
  writer.Write();
  if (function.is_kernel) {
    const size_t bytes =
        sizeof(LaunchHeader) + bounds_bytes + writer.limits().size() * sizeof(LimitValues);
    function.signature.parameters.push_back(
        {.text = context.module.Keep(
             absl::StrCat(".param .align 8 .b8 ", kLaunchParameter, "[", bytes, "]"))});
  }
  std::vector<Item> data = writer.Finish();
  return {.function = std::move(function),
          .data = std::move(data),
          .parameter_roots = plan.parameter_roots,
          .limits = writer.limits(),
          .unchecked_instructions = plan.unchecked_instructions,
          .looks_up = !plan.cache_owners.empty(),
          .has_checks = context.sites.size() != sites_before};
}

}  // namespace cudaguard::instrument
