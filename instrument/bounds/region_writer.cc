#include "instrument/bounds/region_writer.h"

#include <algorithm>
#include <array>
#include <bit>

#include "absl/strings/str_join.h"
#include "instrument/bounds/slow_path_module.h"
#include "instrument/bounds/twins.h"
#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

// With this many registers a kernel still fills a multiprocessor.
constexpr int kFewestRegisters = 32;
// What a call to the slow path takes.
constexpr int kSlowPathRegisters = 24;

// What ptxas keeps besides the registers of the PTX.
constexpr int kUnseenRegisters = 4;

constexpr size_t kDescriptorWords = sizeof(AccessDescriptor) / 4;

bool HasSize(const Subject& subject) { return !subject.size.empty() || !subject.active.empty(); }

// The slow path sees a region's accesses by groups, and so perhaps a read before that write.
bool FollowsWrite(const std::vector<Subject>& subjects, const Check& check, size_t statement) {
  return std::ranges::any_of(subjects, [&](const Subject& subject) {
    return subject.check().origin == check.origin &&
           std::ranges::any_of(subject.group->members, [&](const AccessGroup::Member& member) {
             return member.check->access.writes && member.statement < statement;
           });
  });
}

// The word around the first bytes of a variable does, unless the variable is aligned like a word.
bool MayStartBeforeItsVariable(const AccessGroup& group) {
  const Origin& origin = group.leader().check->origin;
  return origin.variable != nullptr && (origin.variable->alignment | origin.begin) % 4 != 0 &&
         std::ranges::any_of(group.members,
                             [](const auto& m) { return m.check->word_around_byte; });
}

}  // namespace

RegionWriter::RegionWriter(const Function& function, const Values& values, const CheckPlan& plan,
                           BoundsTests& tests, CodeWriter& out, ObservationWriter& observation,
                           bool launch_is_in_frame, bool keeps_lock_step)
    : function_(function),
      values_(values),
      plan_(plan),
      tests_(tests),
      out_(out),
      observation_(observation),
      launch_is_in_frame_(launch_is_in_frame),
      keeps_lock_step_(keeps_lock_step),
      table_name_(absl::StrCat("__cudaguard_accesses_", function.name)) {}

std::string RegionWriter::AnyInWarp(const std::string& predicate) {
  return out_.Compute(1, "vote.sync.any.pred", predicate, "0xffffffff");
}

void RegionWriter::BranchIfFailed(const std::string& failed, bool warp_wide,
                                  const std::string& target, const std::string& lanes) {
  if (keeps_lock_step_ && !warp_wide) {
    const std::string voters = lanes.empty() ? out_.Compute(32, "activemask.b32") : lanes;
    return out_.Line("@$0 bra $1", out_.Compute(1, "vote.sync.any.pred", failed, voters), target);
  }
  out_.Line("@$0 bra $1", warp_wide ? AnyInWarp(failed) : failed, target);
}

std::string RegionWriter::LanesInStep() {
  if (!keeps_lock_step_) return "";
  // ptxas takes a bare activemask to stay alike in all lanes that run together. But two parts of a
  // warp can merge within a call; some lanes would then skip their wait, and the rest wait for
  // ever.
  return out_.Compute(32, "or.b32", out_.Compute(32, "activemask.b32"),
                      out_.Compute(32, "mov.u32", "%lanemask_eq"));
}

void RegionWriter::Reconverge(const std::string& lanes) {
  if (keeps_lock_step_) out_.Line("bar.warp.sync $0", lanes);
}

std::string RegionWriter::OrObserved(const std::string& failed) {
  return failed.empty() ? observation_.observed()
                        : out_.Compute(1, "or.pred", failed, observation_.observed());
}

void RegionWriter::Write(const Region& region, std::span<const size_t> statements) {
  const std::string fast = out_.NewLabel(), slow = out_.NewLabel(), join = out_.NewLabel();
  std::vector<Subject> subjects = tests_.Describe(region.groups);
  std::erase_if(subjects, [](const Subject& subject) { return subject.group->IsSafe(); });
  // Tests of addresses from elsewhere go first, where ptxas can move them out of a loop together.
  std::stable_partition(subjects.begin(), subjects.end(), [&](const Subject& subject) {
    const Statement* source = values_.OnlyDefinition(*subject.check().access.base);
    return source != nullptr && source < &function_.body[region.block_begin];
  });
  const bool is_observed = std::ranges::any_of(region.groups, &AccessGroup::IsObserved);
  std::string failed = tests_.Test(subjects);
  BranchIfFailed(is_observed ? OrObserved(failed) : failed, region.warp_wide, slow);
  out_.Label(fast);
  for (const size_t index : statements) out_.Copy(function_.body[index]);
  out_.Label(join);

  out_.WriteTo(CodeWriter::kCold);
  out_.Label(slow);
  const std::string lanes = LanesInStep();
  if (tests_.RefreshCaches(subjects)) {
    Reconverge(lanes);
    const std::string ask = out_.NewLabel();
    failed = tests_.Test(subjects);
    // They may be apart again by now, yet must go the same way, as they will wait for each other.
    BranchIfFailed(is_observed ? OrObserved(failed) : failed, region.warp_wide, ask, lanes);
    out_.Line("bra $0", fast);
    out_.Label(ask);
  }
  std::map<size_t, uint64_t> bits_of_statement;
  const std::string denied = out_.Compute(64, "mov.b64", 0);
  if (!subjects.empty()) {
    const std::string judged = out_.NewLabel();
    if (is_observed) out_.Line("@!$0 bra $1", failed, judged);
    bits_of_statement = AskSlowPath(region, subjects);
    out_.Line("ld.local.u64 $0, [$1+$2]", denied, kFrameRegister, offsetof(Frame, denied));
    out_.Label(judged);
    Reconverge(lanes);
  }
  for (const size_t index : statements) {
    Log(index);
    const auto bits = bits_of_statement.find(index);
    if (bits == bits_of_statement.end()) {
      out_.Copy(function_.body[index]);
    } else {
      const std::string own = out_.Compute(64, "and.b64", denied, bits->second);
      WriteUnlessDenied(function_.body[index], out_.Compute(1, "setp.ne.u64", own, 0));
    }
  }
  if (observation_.CloseLog()) {
    const std::string told = out_.NewLabel();
    out_.Line("@!$0 bra $1", observation_.observed(), told);
    WithParked(region.live_after, region,
               [&] { observation_.CallObserver(ObserverStep::kReadLog); });
    observation_.ReadObserved();
    out_.Label(told);
    Reconverge(lanes);
  }
  out_.Line("bra $0", join);
  out_.WriteTo(CodeWriter::kBody);
}

void RegionWriter::Log(size_t statement) {
  for (const Check& check : plan_.checks[statement]) {
    if (!check.is_observed) continue;
    const Variable* variable = check.origin.variable;
    observation_.Log({function_.body[statement],
                      check.access,
                      tests_.Address(check, out_.Text(*check.access.base)),
                      {.site = check.site,
                       .used_elements = check.used_elements,
                       .element_bytes = check.element_bytes},
                      variable != nullptr && variable->size == check.access.size});
  }
}

std::map<size_t, uint64_t> RegionWriter::AskSlowPath(const Region& region,
                                                     const std::vector<Subject>& subjects) {
  if (!launch_is_in_frame_) StoreLaunch();
  for (size_t i = 0; i < subjects.size(); ++i) StoreGroup(subjects[i], i);
  StoreDescriptors(subjects);
  out_.Compute(64, "mov.u64", kCalleeTable);  // Only so that ptxas sees it named.
  WithParked(region.live_before, region, [&] {
    out_.OpenScope();
    out_.Line(".param .b32 frame; st.param.b32 [frame], $0", kFrameRegister);
    out_.Line("call __cudaguard_judge, (frame)");
    out_.CloseScope();
  });
  std::map<size_t, uint64_t> bits_of_statement;
  int bit = 0;
  for (size_t i = 0; i < subjects.size(); ++i) {
    for (const auto& member : subjects[i].group->members) {
      bits_of_statement[member.statement] |= uint64_t{1} << bit++;
    }
    if (subjects[i].check().kind != BoundsKind::kCached) continue;
    const BoundsTests::Bounds cache = tests_.BoundsOf(subjects[i]);
    out_.Line("ld.local.u64 $0, [$2+$3]; ld.local.u64 $1, [$2+$3+8]", cache.begin, cache.end,
              kFrameRegister,
              offsetof(Frame, groups) + i * sizeof(Group) + offsetof(Group, bounds));
    tests_.KeepCache(subjects[i]);
  }
  return bits_of_statement;
}

void RegionWriter::StoreLaunch() {
  out_.Line("st.local.u32 [$0+$1], $2", kFrameRegister, offsetof(Frame, launch),
            tests_.LaunchAddress());
}

void RegionWriter::StoreGroup(const Subject& subject, size_t index) {
  const auto store = [&](size_t field, int bits, const std::string& value) {
    out_.Line("st.local.u$0 [$1+$2], $3", bits, kFrameRegister,
              offsetof(Frame, groups) + index * sizeof(Group) + field, value);
  };
  const int bits = AddressBits(subject.check());
  const BoundsKind kind = subject.check().kind;
  store(offsetof(Group, address), bits, subject.address);
  if (kind > BoundsKind::kParameter) store(offsetof(Group, root), 64, subject.root);
  if (kind != BoundsKind::kParameter) {
    const BoundsTests::Bounds bounds = tests_.BoundsOf(subject);
    store(offsetof(Group, bounds.begin), bits,
          MayStartBeforeItsVariable(*subject.group)
              ? out_.Compute(bits, absl::StrCat("and.b", bits), bounds.begin, -4)
              : bounds.begin);
    store(offsetof(Group, bounds.end), bits, bounds.end);
  }
  if (!HasSize(subject)) return;
  const std::string size = subject.size.empty() ? "0" : subject.size;
  store(offsetof(Group, size), 32,
        subject.active.empty() ? size
                               : out_.Compute(32, "selp.b32", size, kInactive, subject.active));
}

void RegionWriter::StoreDescriptors(const std::vector<Subject>& subjects) {
  const std::string first =
      absl::StrCat(table_name_, "+", descriptors_.size() * sizeof(AccessDescriptor));
  out_.Line("st.local.u64 [$0+$1], $2", kFrameRegister, offsetof(Frame, descriptor),
            out_.Compute(64, "mov.u64", first));
  for (size_t i = 0; i < subjects.size(); ++i) {
    for (const auto& [check, statement, offset] : subjects[i].group->members) {
      const int flags =
          (check->access.space == Space::kGeneric ? kGenericAddress : 0) |
          (check->word_around_byte ? kWordAroundByte : 0) | (HasSize(subjects[i]) ? kHasSize : 0) |
          (launch_is_in_frame_ ? kHasArrays : 0) | (AddressBits(*check) == 32 ? kNarrow : 0) |
          (check->access.writes ? kWrites : 0) | (check->awaited ? kAwaited : 0);
      AccessDescriptor descriptor = {
          .offset = static_cast<int32_t>(offset),
          .size = check->access.size,
          .site = check->site,
          .group = static_cast<uint8_t>(i),
          .alignment = static_cast<uint8_t>(check->access.alignment),
          .kind = check->kind,
          .flags = static_cast<uint8_t>(flags),
          .used_elements = FollowsWrite(subjects, *check, statement) || !plan_.SeesUnwritten(*check)
                               ? uint8_t{0}
                               : check->used_elements,
          .element_bytes = check->element_bytes,
          .is_ordered = check->is_ordered};
      if (check->kind == BoundsKind::kParameter) {
        descriptor.root_at = static_cast<int16_t>(check->origin.begin - plan_.header_offset);
        descriptor.bounds_at =
            static_cast<int16_t>(BoundsParameter(plan_, check->origin.begin, 0).value);
      } else if (check->kind == BoundsKind::kLocal && check->origin.variable != nullptr) {
        const Origin& array = check->origin;
        descriptor.root_at = static_cast<int16_t>(std::min<uint64_t>(array.begin, INT16_MAX));
        descriptor.bounds_at =
            static_cast<int16_t>(std::min<uint64_t>(array.variable->size - array.end, INT16_MAX));
      }
      descriptors_.push_back(descriptor);
    }
  }
  descriptors_.back().flags |= kLastAccess;
}

// ptxas gives a kernel as many registers as are live across a call plus the callee's, or else
// spills in the hot code. So we spill, here in the cold code, as many as the callee needs.
std::vector<Reg> RegionWriter::ChooseRegistersToPark(const std::vector<Reg>& live,
                                                     const Region& region) const {
  std::array<std::vector<Reg>, 3> by_cost;
  int live_words = 0;
  for (const Reg reg : live) {
    if (out_.Bits(reg) < 16 || out_.Bits(reg) > 64 || values_.IsUniform(reg)) continue;
    live_words += (out_.Bits(reg) + 31) / 32;
    const auto& definitions = values_.Definitions(reg);
    // What an unknown instruction writes, it may still be writing.
    if (!std::ranges::all_of(definitions, [](const Statement* s) { return HasPlainResult(*s); }))
      continue;
    // Once it has two sources, ptxas can no longer recompute a value or fold it into its uses.
    const bool foldable = definitions.size() == 1 && EffectOf(*definitions[0]) == Effect::kPure;
    by_cost[!std::ranges::binary_search(region.live_after, reg) ? 0
            : foldable                                          ? 2
                                                                : 1]
        .push_back(reg);
  }
  const auto limit = function_.directives.find(".maxnreg");
  const bool is_limited = limit != function_.directives.end() && !limit->second.empty();
  const int budget =
      is_limited ? static_cast<int>(limit->second[0]) - kUnseenRegisters : kFewestRegisters;
  int wanted =
      std::min({live_words + kSlowPathRegisters - budget, kSlowPathRegisters, kMaxParkedWords - 1});
  std::vector<Reg> parked;
  for (const std::vector<Reg>& registers : by_cost) {
    for (const Reg reg : registers) {
      if (wanted <= 0) break;
      parked.push_back(reg);
      wanted -= (out_.Bits(reg) + 31) / 32;
    }
  }
  // The widest first, so that each is aligned.
  std::ranges::stable_sort(parked, std::greater(), [&](Reg reg) { return out_.Bits(reg); });
  return parked;
}

void RegionWriter::WithParked(const std::vector<Reg>& live, const Region& region,
                              absl::FunctionRef<void()> call) {
  const std::vector<Reg> parked = ChooseRegistersToPark(live, region);
  const auto for_each_parked = [&](absl::string_view format) {
    size_t offset = offsetof(Frame, parked);
    for (const Reg reg : parked) {
      out_.Line(format, out_.Bits(reg), out_.Name(reg), kFrameRegister, offset);
      offset += out_.Bits(reg) / 8;
    }
  };
  for_each_parked("st.local.b$0 [$2+$3], $1");
  call();
  for_each_parked("ld.local.b$0 $1, [$2+$3]");
}

void RegionWriter::WriteUnlessDenied(const Statement& statement, const std::string& denied) {
  // Other blocks would wait for it for ever.
  if (statement.Has("multicast")) return out_.Copy(statement);
  const std::string skip = EffectOf(statement) == Effect::kWarpWide ? AnyInWarp(denied) : denied;
  std::string allowed = out_.Compute(1, "not.pred", skip);
  if (statement.guard != kNoReg) {
    allowed =
        out_.Compute(1, "and.pred", allowed,
                     absl::StrCat(statement.guard_negated ? "!" : "", out_.Name(statement.guard)));
  }
  // Where it can, the zero goes first: a result that is only ever written under a predicate looks
  // live from the function's entry on.
  std::vector<Reg> zero_after;
  ForEachDefinition(statement, [&](Reg reg) {
    if (!HasPlainResult(statement) || out_.Bits(reg) < 16 || out_.Bits(reg) > 64) return;
    bool is_needed = statement.guard != kNoReg;
    ForEachUse(statement, [&](Reg used) { is_needed |= used == reg; });
    if (is_needed) return zero_after.push_back(reg);
    out_.Line("mov.b$0 $1, 0", out_.Bits(reg), out_.Name(reg));
  });
  const auto text = [&](std::string* out, const Operand& operand) { *out += out_.Text(operand); };
  out_.Line("@$0 $1 $2", allowed, statement.opcode, absl::StrJoin(statement.operands, ", ", text));
  for (const Reg reg : zero_after)
    out_.Line("@$0 mov.b$1 $2, 0", skip, out_.Bits(reg), out_.Name(reg));
  // Whoever waits for an asynchronous copy or store must not wait for ever.
  if (!statement.Has("mbarrier")) return;
  const bool is_copy = statement.Is("cp");
  const size_t barrier = !is_copy ? 2 : statement.Has("ignore_oob") ? 5 : 3;
  if (barrier >= statement.operands.size()) return;
  out_.Line("@$0 mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 $1, $2", skip,
            out_.Text(statement.operands[barrier]),
            is_copy ? out_.Text(statement.operands[2])
                    : absl::StrCat(AccessesOf(statement, values_).known.at(0).size));
}

std::string RegionWriter::DescriptorTable() const {
  if (descriptors_.empty()) return "";
  const auto words = [](std::string* out, const AccessDescriptor& descriptor) {
    *out += absl::StrJoin(std::bit_cast<std::array<uint32_t, kDescriptorWords>>(descriptor), ",");
  };
  return absl::StrCat(".global .align 4 .u32 ", table_name_, "[",
                      descriptors_.size() * kDescriptorWords, "] = {",
                      absl::StrJoin(descriptors_, ",\n", words), "};\n");
}

}  // namespace cudaguard::instrument
