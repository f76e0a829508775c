#include "instrument/races/observation_writer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "instrument/device/slow_path.h"
#include "instrument/initialization/value_use.h"
#include "instrument/ptx/effects.h"
#include "instrument/ptx/lock_step.h"
#include "instrument/races/synchronisation.h"

namespace cudaguard::instrument {
namespace {

static_assert(offsetof(Frame, parked) - offsetof(Frame, inquiry) >=
              kMaxAccesses * sizeof(LoggedAccess));

bool EndsStraightLine(const Statement& statement) {
  return statement.kind == Statement::kLabel ||
         (EffectOf(statement) != Effect::kPure && !TakesWarpMask(statement));
}

}  // namespace

bool IsObservable(const Statement& statement, const Access& access) {
  constexpr uint32_t kLargest = 16;
  return access.size_register == kNoReg && access.size <= kLargest && !statement.Is("wmma") &&
         !statement.Has("bulk") && (statement.Is("cp") || !statement.Has("async")) &&
         !statement.Is("multimem") && (!statement.Is("cp") || access.writes);
}

ObservationWriter::ObservationWriter(const Function& function, const Values& values,
                                     CodeWriter& out, absl::string_view frame,
                                     bool has_shared_accesses,
                                     std::function<uint32_t(const Statement&)> add_site)
    : function_(function),
      values_(values),
      out_(out),
      frame_(frame),
      has_shared_accesses_(has_shared_accesses),
      add_site_(std::move(add_site)),
      used_results_(FindUsedResults(function)),
      table_name_(absl::StrCat("__cudaguard_shared_", function.name)) {
  const auto synchronises = [&](const Statement& s) {
    const Sync sync = SyncOf(s, values);
    return sync == Sync::kBlockBarrier || sync == Sync::kWarp;
  };
  if (has_shared_accesses || std::ranges::any_of(function.body, synchronises)) observed();
}

const std::string& ObservationWriter::observed() {
  if (observed_.empty()) observed_ = out_.NewRegister(1);
  return observed_;
}

std::string ObservationWriter::Load(size_t field, int bits) {
  return out_.Compute(bits, absl::StrCat("ld.local.u", bits),
                      absl::StrCat("[", frame_, "+", offsetof(Frame, observation) + field, "]"));
}

void ObservationWriter::Store(size_t field, const std::string& value, absl::string_view guard) {
  out_.Line("$0$1 st.local.u32 [$2+$3], $4", guard.empty() ? "" : "@", guard, frame_,
            offsetof(Frame, observation) + field, value);
}

void ObservationWriter::ReadObserved() {
  out_.Line("setp.ne.u64 $0, $1, 0", observed(), Load(offsetof(Observation, block), 64));
}

std::string ObservationWriter::Runs(const Statement& statement) {
  if (statement.guard == kNoReg) return observed();
  return out_.Compute(1, "and.pred", observed(),
                      absl::StrCat(statement.guard_negated ? "!" : "", out_.Name(statement.guard)));
}

void ObservationWriter::Detour(const Statement& statement, const std::function<void()>& hook) {
  const std::string there = out_.NewLabel(), back = out_.NewLabel();
  out_.Line("@$0 bra $1", Runs(statement), there);
  out_.Label(back);
  out_.WriteTo(CodeWriter::kCold);
  out_.Label(there);
  hook();
  out_.Line("bra $0", back);
  out_.WriteTo(CodeWriter::kBody);
}

// A call here would cost the whole kernel registers, so the observer reports it when next it runs.
void ObservationWriter::Suspect(const std::string& condition, Verdict verdict, uint32_t site,
                                const std::string& mask) {
  Store(offsetof(Observation, verdict), absl::StrCat(static_cast<int>(verdict)), condition);
  Store(offsetof(Observation, site), absl::StrCat(site), condition);
  Store(offsetof(Observation, other_site), absl::StrCat(kNoSite), condition);
  Store(offsetof(Observation, address_or_mask), mask, condition);
}

void ObservationWriter::PassBlockBarrier(const Statement& barrier) {
  const std::string time = Load(offsetof(Observation, time));
  Store(offsetof(Observation, time),
        out_.Compute(32, "add.u32", out_.Compute(32, "or.b32", time, kLastWarpTime), 1));
  // Threads may come to the other kind from different places.
  if (IsUnalignedBarrier(barrier)) return;
  const uint32_t site = add_site_(barrier);
  const std::string epoch = out_.Compute(32, "shr.u32", time, kWarpTimeBits);
  const std::string who =
      out_.Compute(32, "mad.lo.u32", epoch, 1 << 16, Load(offsetof(Observation, thread)));
  const std::string mine = out_.Compute(
      64, "mov.b64", absl::StrCat("{", out_.Compute(32, "mov.b32", site), ", ", who, "}"));
  const std::string last = out_.Compute(64, "atom.global.exch.b64",
                                        absl::StrCat("[", Load(offsetof(Observation, block), 64),
                                                     "+", offsetof(BlockState, last_arrival), "]"),
                                        mine);
  const std::string other_site = out_.NewRegister(32), other = out_.NewRegister(32);
  out_.Line("mov.b64 {$0, $1}, $2", other_site, other, last);
  const std::string same_epoch =
      out_.Compute(1, "setp.lt.u32", out_.Compute(32, "xor.b32", other, who), 1 << 16);
  const std::string differs = out_.Compute(1, "setp.ne.and.u32", other_site, site, same_epoch);
  Suspect(differs, Verdict::kDifferentBarriers, site, "0");
  Store(offsetof(Observation, other_site), other_site, differs);
  Store(offsetof(Observation, other_thread), out_.Compute(32, "and.b32", other, 0xffff), differs);
}

// In a reduction by shfl.down only the lanes below the distance still count, and the others may
// well read what is not there.
void ObservationWriter::SuspectAbsentLane(const Statement& shuffle, const std::string& present) {
  const std::string lane = out_.Compute(32, "mov.u32", "%laneid");
  const std::string b = out_.Compute(32, "and.b32", out_.Text(shuffle.operands[2]), 31);
  const auto c = static_cast<uint32_t>(values_.ConstantOf(shuffle.operands[3]).value_or(0));
  const uint32_t segment = c >> 8 & 31;
  const std::string first = out_.Compute(32, "and.b32", lane, segment);
  const std::string last = out_.Compute(32, "or.b32", first, c & 31 & ~segment);
  const std::string source =
      shuffle.Has("down") ? out_.Compute(32, "add.u32", lane, b)
      : shuffle.Has("bfly")
          ? out_.Compute(32, "xor.b32", lane, b)
          : out_.Compute(32, "or.b32", first, out_.Compute(32, "and.b32", b, 31 & ~segment));
  std::string counts = out_.Compute(1, "setp.le.u32", source, last);
  if (shuffle.Has("down"))
    counts =
        out_.Compute(1, "setp.lt.and.u32", out_.Compute(32, "sub.u32", lane, first), b, counts);
  const std::string is_there = out_.Compute(32, "bfe.u32", present, source, 1);
  Suspect(out_.Compute(1, "setp.eq.and.u32", is_there, 0, counts), Verdict::kAbsentLane,
          add_site_(shuffle), present);
}

// One hook serves a straight run of such instructions, as long as their operands are constants.
void ObservationWriter::CopyWarpInstruction(size_t index) {
  Statement statement = function_.body[index];
  const std::optional<uint32_t> partial = PartialWarpMask(statement, values_);
  const auto mask_of = [&](const Statement& s) { return ConstantWarpMask(s, values_); };
  if (partial) {
    const Reg widened = out_.AddRegister(32);
    out_.Line("or.b32 $0, $1, $2", out_.Name(widened), out_.Compute(32, "activemask.b32"),
              *partial);
    statement.operands.back() = Operand::Of(widened);
  }
  if (index < warp_hook_covers_) return out_.Copy(statement);
  const Statement& original = function_.body[index];
  std::vector<size_t> run = {index};
  for (size_t i = index + 1; mask_of(original) && original.guard == kNoReg &&
                             i < function_.body.size() && !EndsStraightLine(function_.body[i]);
       ++i) {
    const Statement& next = function_.body[i];
    if (!TakesWarpMask(next)) continue;
    if (next.guard != kNoReg || mask_of(next) != mask_of(original) ||
        (next.Is("shfl") && !values_.ConstantOf(next.operands[2])))
      break;
    run.push_back(i);
  }
  warp_hook_covers_ = run.back() + 1;
  std::erase_if(run, [&](size_t i) {
    const Statement& s = function_.body[i];
    return !s.Is("shfl") || s.Has("up") || s.operands.size() != 5 || (used_results_[i] & 1) == 0 ||
           !values_.ConstantOf(s.operands[3]);
  });
  const bool is_full = mask_of(original) && !partial;
  if (is_full && run.empty() && !has_shared_accesses_) return out_.Copy(statement);
  // The instruction may overwrite its own operands.
  const std::string mask = out_.Compute(32, "mov.b32", out_.Text(original.operands.back()));
  Statement first = original;
  if (!run.empty() && run[0] == index && !values_.ConstantOf(first.operands[2])) {
    first.operands[2] = Operand::Of(out_.AddRegister(32));
    out_.Line("mov.b32 $0, $1", out_.Text(first.operands[2]), out_.Text(original.operands[2]));
  }
  out_.Copy(statement);
  // The lanes that took part need not be together afterwards, so they are asked.
  const std::string active = run.empty() ? "" : out_.Compute(32, "mov.b32", 0);
  if (!run.empty()) {
    const std::string guard =
        original.guard == kNoReg
            ? ""
            : absl::StrCat(original.guard_negated ? "@!" : "@", out_.Name(original.guard));
    out_.Line("$0 vote.sync.ballot.b32 $1, $2, $3", guard, active,
              out_.Compute(1, "setp.eq.u32", 0, 0),
              mask_of(original) ? out_.Text(statement.operands.back()) : mask);
  }
  Detour(original, [&] {
    const std::string time = Load(offsetof(Observation, time));
    const std::string next = out_.Compute(32, "min.u32", out_.Compute(32, "add.u32", time, 1),
                                          out_.Compute(32, "or.b32", time, kLastWarpTime));
    Store(offsetof(Observation, time), next);
    for (const size_t i : run) {
      Statement shuffle = i == index ? first : function_.body[i];
      if (const auto constant = values_.ConstantOf(function_.body[i].operands[2]))
        shuffle.operands[2] = {.value = *constant};
      SuspectAbsentLane(shuffle, out_.Compute(32, "and.b32", active, mask));
    }
    if (is_full) return;
    const std::string own =
        out_.Compute(32, "and.b32", mask, out_.Compute(32, "mov.u32", "%lanemask_eq"));
    Suspect(out_.Compute(1, "setp.eq.u32", own, 0), Verdict::kMaskOmitsCaller, add_site_(original),
            mask);
  });
}

void ObservationWriter::CountCopyGroups(const Statement& statement) {
  std::string groups = Load(offsetof(Observation, copy_groups));
  if (!statement.Has("wait_group")) {
    Store(offsetof(Observation, copy_groups), groups = out_.Compute(32, "add.u32", groups, 1));
  } else {
    groups = out_.Compute(32, "sub.s32", groups, out_.Text(statement.operands.at(0)));
  }
  if (statement.Has("commit_group")) return;
  const std::string address =
      absl::StrCat("[",
                   out_.Compute(64, "mad.wide.u32", Load(offsetof(Observation, thread)), 8,
                                Load(offsetof(Observation, block), 64)),
                   "+", offsetof(BlockState, awaited_copies), "]");
  const std::string latest = out_.NewRegister(32), earlier = out_.NewRegister(32);
  out_.Line("mov.b64 {$0, $1}, $2", latest, earlier,
            out_.Compute(64, "ld.volatile.global.u64", address));
  const std::string epoch =
      out_.Compute(32, "shr.u32", Load(offsetof(Observation, time)), kWarpTimeBits);
  const std::string same_epoch =
      out_.Compute(1, "setp.eq.u32", out_.Compute(32, "and.b32", latest, 0xffff), epoch);
  groups = out_.Compute(32, "max.s32", groups, out_.Compute(32, "shr.u32", latest, 16));
  const std::string both =
      absl::StrCat("{", out_.Compute(32, "mad.lo.u32", groups, 1 << 16, epoch), ", ",
                   out_.Compute(32, "selp.b32", earlier, latest, same_epoch), "}");
  out_.Line("st.volatile.global.u64 $0, $1", address, out_.Compute(64, "mov.b64", both));
}

void ObservationWriter::Leave(const Statement& statement) {
  const bool is_new = exit_label_.empty();
  if (is_new) exit_label_ = out_.NewLabel();
  out_.Line("@$0 bra $1", Runs(statement), exit_label_);
  if (!is_new) return;
  out_.WriteTo(CodeWriter::kCold);
  out_.Label(exit_label_);
  CallObserver(ObserverStep::kLeave);
  out_.Line(function_.is_kernel ? "ret" : "exit");
  out_.WriteTo(CodeWriter::kBody);
}

void ObservationWriter::WriteEnd() {
  if (function_.is_kernel && is_needed()) Leave({});
}

void ObservationWriter::Copy(size_t index) {
  const Statement& statement = function_.body[index];
  if (statement.kind == Statement::kLabel) warp_hook_covers_ = 0;
  if (!is_needed()) return CopyWithWarpGathered(statement);
  const Sync sync = SyncOf(statement, values_);
  if (sync == Sync::kWarp) return CopyWarpInstruction(index);
  if (sync == Sync::kBlockBarrier) Detour(statement, [&] { PassBlockBarrier(statement); });
  if (sync == Sync::kCommitCopies || sync == Sync::kAwaitCopies)
    Detour(statement, [&] { CountCopyGroups(statement); });
  if (statement.Is("exit") || (statement.Is("ret") && function_.is_kernel)) Leave(statement);
  CopyWithWarpGathered(statement);
}

// The barrier waits for the whole warp in any case, so this changes nothing but how it does so.
void ObservationWriter::CopyWithWarpGathered(const Statement& statement) {
  if (!IsUnalignedBarrier(statement)) return out_.Copy(statement);
  std::string guard;
  if (statement.guard != kNoReg) {
    guard = "@" + out_.Compute(1, statement.guard_negated ? "not.pred" : "mov.pred",
                               out_.Name(statement.guard));
  }
  out_.Line("$0 bar.warp.sync -1", guard);
  out_.Copy(statement);
  out_.Line("$0 bar.warp.sync -1", guard);
}

// Empty if the value is of a kind that we cannot read.
std::string ObservationWriter::HashOfValue(const Statement& store, uint32_t size) {
  if (!store.Is("st") || store.operands.size() < 2) return "";
  const Operand& value = store.operands[1];
  const std::span<const Operand> parts =
      value.kind == Operand::kVector ? std::span(value.elements) : std::span(&value, 1);
  const auto bits = static_cast<int>(size * 8 / parts.size());
  std::string hash = "0";
  for (const Operand& part : parts) {
    const bool is_number = part.kind == Operand::kInteger ||
                           (part.kind == Operand::kSymbol && absl::StartsWith(part.text, "0"));
    const int held = part.IsPlainRegister() ? out_.Bits(part.reg)
                     : is_number            ? std::max(bits, 32)
                                            : 0;
    if (held < 16 || held > 64) return "";
    std::string word = out_.Compute(held, absl::StrCat("mov.b", held), out_.Text(part));
    if (bits == 64)
      word = out_.Compute(
          64, "add.u64", word,
          out_.Compute(64, "mul.lo.u64", out_.Compute(64, "shr.u64", word, 32), 40503));
    if (held != 32) word = out_.Compute(32, absl::StrCat("cvt.u32.u", held), word);
    if (bits < 32) word = out_.Compute(32, "and.b32", word, (1 << bits) - 1);
    hash = out_.Compute(32, "mad.lo.u32", hash, 69069, word);
  }
  return hash;
}

void ObservationWriter::Log(const Logged& logged) {
  const auto& [statement, access, base, known, is_in_scalar] = logged;
  std::string address = base, made = statement.guard == kNoReg ? "" : Runs(statement);
  const auto require = [&](const std::string& predicate) {
    made = made.empty() ? predicate : out_.Compute(1, "and.pred", made, predicate);
  };
  if (access.space == Space::kGeneric) {
    require(out_.Compute(1, "isspacep.shared", address));
    address = out_.Compute(32, "cvt.u32.u64", out_.Compute(64, "cvta.to.shared.u64", address));
  }
  if (access.lanes < 32)
    require(out_.Compute(1, "setp.lt.u32", out_.Compute(32, "mov.u32", "%laneid"), access.lanes));
  address = out_.Compute(32, "add.s32", address, access.offset);
  if (!made.empty()) address = out_.Compute(32, "selp.b32", address, kNotMade, made);
  const size_t at = offsetof(Frame, inquiry) + (table_.size() - log_start_) * sizeof(LoggedAccess);
  out_.Line("st.local.u32 [$0+$1], $2", frame_, at, address);
  const std::string value = access.writes ? HashOfValue(statement, access.size) : "";
  if (!value.empty())
    out_.Line("st.local.u32 [$0+$1], $2", frame_, at + offsetof(LoggedAccess, value), value);
  const bool is_ordered =
      (statement.Is("ld") || statement.Is("st")) && EffectOf(statement) == Effect::kInOrder;
  const bool never_races =
      access.is_atomic || (is_ordered && (is_in_scalar || !statement.Has("volatile")));
  SharedAccess& facts = table_.emplace_back(known);
  facts.size = access.size;
  facts.flags = (access.writes ? SharedAccess::kWrites : 0) |
                (value.empty() ? SharedAccess::kValueUnknown : 0) |
                (never_races ? SharedAccess::kNeverRaces : 0) |
                (statement.Is("cp") ? SharedAccess::kAsynchronous : 0) |
                (EffectOf(statement) == Effect::kWarpWide ? SharedAccess::kWarpWide : 0);
}

bool ObservationWriter::CloseLog() {
  if (table_.size() == log_start_) return false;
  table_.back().flags |= SharedAccess::kLast;
  const std::string first = absl::StrCat(table_name_, "+", log_start_ * sizeof(SharedAccess));
  out_.Line("st.local.u64 [$0+$1], $2", frame_, offsetof(Frame, descriptor),
            out_.Compute(64, "mov.u64", first));
  log_start_ = table_.size();
  return true;
}

void ObservationWriter::CallObserver(ObserverStep step) {
  out_.OpenScope();
  out_.Line(".param .b32 frame; .param .b32 step; st.param.b32 [frame], $0", frame_);
  out_.Line("st.param.b32 [step], $0", static_cast<int>(step));
  out_.Line("call __cudaguard_observe, (frame, step)");
  out_.CloseScope();
}

void ObservationWriter::WritePrologue(absl::string_view launch,
                                      const std::function<void()>& store_launch) {
  if (!is_needed()) return;
  if (launch.empty()) return ReadObserved();
  const auto header = [&](size_t field) {
    return out_.Compute(64, "ld.param.u64", absl::StrCat("[", launch, "+", field, "]"));
  };
  const std::string sample = header(offsetof(LaunchHeader, sample)),
                    node = header(offsetof(LaunchHeader, node));
  out_.Line("@$0 ld.global.u64 $1, [$2+$3]", out_.Compute(1, "setp.ne.u64", node, 0), sample, node,
            offsetof(NodeState, sample));
  const std::string start = out_.NewLabel(), back = out_.NewLabel();
  out_.Line("setp.ne.u64 $0, $1, 0", observed_, sample);
  out_.Line("@$0 bra.uni $1", observed_, start);
  out_.Label(back);
  out_.WriteTo(CodeWriter::kCold);
  out_.Label(start);
  store_launch();
  out_.Line("st.local.u64 [$0+$1], 0", frame_, offsetof(Frame, observation.block));
  out_.OpenScope();
  out_.Line(".param .b32 frame; .param .b64 sample; st.param.b32 [frame], $0", frame_);
  out_.Line("st.param.b64 [sample], $0", sample);
  out_.Line("call.uni __cudaguard_observe_start, (frame, sample)");
  out_.CloseScope();
  ReadObserved();
  out_.Line("bra.uni $0", back);
  out_.WriteTo(CodeWriter::kPrologue);
}

std::string ObservationWriter::Table() const {
  if (table_.empty()) return "";
  const auto word = [](std::string* out, const SharedAccess& access) {
    absl::StrAppend(out, std::bit_cast<uint64_t>(access));
  };
  return absl::StrCat(".global .align 8 .u64 ", table_name_, "[", table_.size(), "] = {",
                      absl::StrJoin(table_, ",", word), "};\n");
}

}  // namespace cudaguard::instrument
