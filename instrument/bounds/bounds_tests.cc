#include "instrument/bounds/bounds_tests.h"

#include <algorithm>

#include "instrument/bounds/twins.h"

namespace cudaguard::instrument {
namespace {

// In a cluster, the bits above these of a shared address name the block.
constexpr int64_t kWindowMask = 0xffffff;

constexpr size_t kMostHints = 4;

int64_t Length(const Subject& subject) { return subject.group->High() - subject.group->Low(); }

bool IsInArray(const Subject& subject) {
  return subject.check().origin.kind == Origin::kVariable && subject.size.empty();
}

}  // namespace

BoundsTests::BoundsTests(const Function& function, const CheckPlan& plan, CodeWriter& out,
                         size_t max_limits, ModuleContext& context, bool shares_frame)
    : function_(function), plan_(plan), out_(out), max_limits_(max_limits) {
  for (const Reg owner : plan.cache_owners) {
    Cache& cache = caches_[owner] = {{out_.NewRegister(64), out_.NewRegister(64)}};
    const uint32_t number = context.caches++;
    if (shares_frame)
      cache.kept_at = offsetof(Frame, kept) + number % kKeptBounds * sizeof(RootBounds);
    if (function.is_kernel && !context.frees && caches_.size() <= kMostHints)
      cache.hint = number % kHints;
  }
}

int AddressBits(const Check& check) {
  return check.access.space == Space::kGlobal || check.access.space == Space::kGeneric ? 64 : 32;
}

std::string BoundsTests::Address(const Check& check, const std::string& value) {
  const Operand& base = *check.access.base;
  const int bits = AddressBits(check);
  if (base.kind != Operand::kRegister) {
    const Variable* variable = check.origin.variable;
    if (check.access.space == Space::kGeneric && variable != nullptr) {
      return out_.Compute(64, absl::StrCat("cvta.", variable->space, ".u64"), value);
    }
    return out_.Compute(bits, absl::StrCat("mov.u", bits), value);
  }
  if (out_.Bits(base.reg) == bits) return value;
  return out_.Compute(bits, absl::StrCat("cvt.u", bits, ".u", out_.Bits(base.reg)), value);
}

std::string BoundsTests::Size(const Access& access, const std::string& value) {
  // Capped, so that it can neither overflow nor be taken for kInactive.
  const std::string narrow =
      access.size_is_wide ? out_.Compute(32, "cvt.sat.u32.u64", value) : value;
  const std::string capped = out_.Compute(32, "min.u32", narrow, INT32_MAX / access.size_scale);
  return out_.Compute(32, "mul.lo.u32", capped, access.size_scale);
}

std::vector<Subject> BoundsTests::Describe(const std::vector<AccessGroup>& groups) {
  std::map<Reg, std::string> is_not_zero;
  std::vector<Subject> subjects;
  subjects.reserve(groups.size());
  for (const AccessGroup& group : groups) subjects.push_back(Describe(group, is_not_zero));
  return subjects;
}

Subject BoundsTests::Describe(const AccessGroup& group, std::map<Reg, std::string>& is_not_zero) {
  const Check& check = *group.leader().check;
  const Access& access = check.access;
  const auto name = [&](Reg reg) { return reg == kNoReg ? "" : out_.Name(reg); };
  Subject subject = {.group = &group,
                     .address = Address(check, out_.Text(*access.base)),
                     .index = name(check.indexing.index),
                     .root = check.shadow.root == kNoReg ? "0" : name(check.shadow.root),
                     .begin = name(check.shadow.begin),
                     .end = name(check.shadow.end)};
  const auto require = [&](const std::string& predicate, bool negated) {
    const std::string holds = negated ? out_.Compute(1, "not.pred", predicate) : predicate;
    subject.active =
        subject.active.empty() ? holds : out_.Compute(1, "and.pred", subject.active, holds);
  };
  const Statement& statement = function_.body[group.leader().statement];
  if (statement.guard != kNoReg) require(name(statement.guard), statement.guard_negated);
  if (access.skipped_if != nullptr)
    require(name(access.skipped_if->reg), access.skipped_if->prefix == 0);
  if (access.skipped_if_zero != kNoReg) {
    std::string& predicate = is_not_zero[access.skipped_if_zero];
    if (predicate.empty())
      predicate = out_.Compute(1, "setp.ne.u32", name(access.skipped_if_zero), 0);
    require(predicate, false);
  }
  if (access.lanes < 32) {
    require(out_.Compute(1, "setp.lt.u32", out_.Compute(32, "mov.u32", "%laneid"), access.lanes),
            false);
  }
  if (access.size_register != kNoReg) {
    subject.size = Size(access, name(access.size_register));
    if (access.size == 0) require(out_.Compute(1, "setp.ne.u32", subject.size, 0), false);
  }
  return subject;
}

BoundsTests::Bounds BoundsTests::BoundsOf(const Origin& array, bool generic, int bits) {
  const Variable& variable = *array.variable;
  const std::string add = absl::StrCat("add.s", bits);
  const std::string base = out_.Compute(
      bits, generic ? absl::StrCat("cvta.", variable.space, ".u64") : absl::StrCat("mov.u", bits),
      variable.name);
  std::string end = absl::StrCat(array.end);
  if (variable.size == 0) {
    end = out_.Compute(32, "mov.u32", "%dynamic_smem_size");
    if (bits == 64) end = out_.Compute(64, "cvt.u64.u32", end);
  }
  return {out_.Compute(bits, add, base, array.begin), out_.Compute(bits, add, base, end)};
}

BoundsTests::Bounds BoundsTests::BoundsOf(const Subject& subject) {
  const Check& check = subject.check();
  const Origin& origin = check.origin;
  if (origin.kind == Origin::kVariable) {
    return BoundsOf(origin, check.access.space == Space::kGeneric, AddressBits(check));
  }
  if (origin.kind == Origin::kChoice) return {subject.begin, subject.end};
  if (origin.kind == Origin::kStack) {
    const auto convert = [&](const std::string& local) {
      return AddressBits(check) == 64 ? out_.Compute(64, "cvta.local.u64", local)
                                      : out_.Compute(32, "cvt.u32.u64", local);
    };
    return {convert(subject.begin), convert(subject.end)};
  }
  if (origin.kind == Origin::kParameter) {
    const auto load = [&](size_t field) {
      return out_.Compute(64, "ld.param.u64",
                          out_.Text(BoundsParameter(plan_, origin.begin, field)));
    };
    return {load(offsetof(RootBounds, begin)), load(offsetof(RootBounds, end))};
  }
  if (check.kind == BoundsKind::kShared) {
    const std::string first = out_.Compute(32, "add.s32", subject.address, subject.group->Low());
    const std::string begin = out_.Compute(32, "and.b32", first, ~kWindowMask & INT32_MAX);
    const std::string size = out_.Compute(
        32, "add.s32", out_.Compute(32, "mov.u32", "%total_smem_size"), kReservedSharedBytes);
    return {begin, out_.Compute(32, "add.s32", begin, size)};
  }
  return caches_.at(origin.owner).bounds;
}

std::string BoundsTests::LaunchAddress() {
  if (function_.is_kernel) return out_.Compute(32, "mov.u32", kLaunchParameter);
  return out_.Compute(32, "ld.local.u32",
                      absl::StrCat("[", kFrameRegister, "+", offsetof(Frame, launch), "]"));
}

std::string BoundsTests::Plus(int bits, const std::string& value, int64_t constant) {
  return constant == 0 ? value : out_.Compute(bits, absl::StrCat("add.s", bits), value, constant);
}

void BoundsTests::FailIf(std::string& failed, absl::string_view comparison, absl::string_view type,
                         const std::string& a, const std::string& b) {
  failed = failed.empty()
               ? out_.Compute(1, absl::StrCat("setp.", comparison, ".", type), a, b)
               : out_.Compute(1, absl::StrCat("setp.", comparison, ".or.", type), a, b, failed);
}

// Addresses whose low bits must all be zero share one comparison.
void BoundsTests::TestAlignments(const std::vector<const Subject*>& subjects, std::string& failed) {
  std::map<int64_t, std::string> united_by_mask;
  for (const Subject* subject : subjects) {
    const AccessGroup::Member& strictest = subject->group->MostAligned();
    if (strictest.check->known_aligned) continue;
    const int64_t mask = strictest.check->access.alignment - 1;
    const std::string low = AddressBits(subject->check()) == 64
                                ? out_.Compute(32, "cvt.u32.u64", subject->address)
                                : subject->address;
    if (const int64_t wanted = -strictest.offset & mask; wanted != 0) {
      FailIf(failed, "ne", "u32", out_.Compute(32, "and.b32", low, mask), absl::StrCat(wanted));
    } else {
      std::string& united = united_by_mask[mask];
      united = united.empty() ? low : out_.Compute(32, "or.b32", united, low);
    }
  }
  for (const auto& [mask, united] : united_by_mask)
    FailIf(failed, "ne", "u32", out_.Compute(32, "and.b32", united, mask), "0");
}

// False if the kernel's parameters have no room for another limit.
bool BoundsTests::TestAgainstLimit(const Subject& subject, std::string& failed) {
  const AccessGroup& group = *subject.group;
  const Check& check = subject.check();
  const std::vector<uint32_t>& roots = plan_.parameter_roots;
  Limit limit = {
      .root = static_cast<uint32_t>(std::ranges::find(roots, check.origin.begin) - roots.begin()),
      .low = group.Low(),
      .high = group.High(),
      .sees_unwritten = plan_.SeesUnwritten(check)};
  const Check& strictest = *group.MostAligned().check;
  if (strictest.aligned_like_root) {
    limit.alignment = strictest.access.alignment;
    limit.remainder = -strictest.access.offset & (limit.alignment - 1);
  }
  if (!subject.index.empty()) {
    limit.low += check.indexing.offset;
    limit.high += check.indexing.offset;
    limit.scale = check.indexing.scale;
    limit.index_is_signed = check.indexing.is_signed;
  }
  const size_t number = std::ranges::find(limits_, limit) - limits_.begin();
  if (number >= max_limits_) return false;
  if (number == limits_.size()) limits_.push_back(limit);

  const size_t at =
      sizeof(LaunchHeader) + roots.size() * sizeof(RootBounds) + number * sizeof(LimitValues);
  const auto load = [&](int bits, size_t field) {
    return out_.Compute(bits, absl::StrCat("ld.param.u", bits),
                        absl::StrCat("[", kLaunchParameter, "+", at + field, "]"));
  };
  if (limit.scale != 0) {
    const std::string moved =
        out_.Compute(32, "sub.s32", subject.index, load(32, offsetof(LimitValues, index.first)));
    const std::string count = load(32, offsetof(LimitValues, index.count));
    FailIf(failed, "ge", "u32", moved, count);
    if (subject.index_span.empty()) return true;
    FailIf(failed, "ge", "u64",
           out_.Compute(64, "add.s64", out_.Compute(64, "cvt.u64.u32", moved), subject.index_span),
           out_.Compute(64, "cvt.u64.u32", count));
  } else {
    FailIf(failed, "lt", "s64", subject.address, load(64, offsetof(LimitValues, address.lowest)));
    FailIf(failed, "gt", "s64", subject.address, load(64, offsetof(LimitValues, address.highest)));
  }
  return true;
}

// Bounds are small positive numbers, so signed comparisons with adjusted bounds cannot wrap.
void BoundsTests::TestAgainstBounds(const Subject& subject, std::string& failed) {
  const int bits = AddressBits(subject.check());
  const std::string type = absl::StrCat("s", bits);
  const Bounds bounds = BoundsOf(subject);
  std::string last = Plus(bits, bounds.end, -subject.group->High());
  if (!subject.size.empty()) {
    last = out_.Compute(bits, "sub." + type, last,
                        bits == 64 ? out_.Compute(64, "cvt.u64.u32", subject.size) : subject.size);
  }
  FailIf(failed, "lt", type, subject.address, Plus(bits, bounds.begin, -subject.group->Low()));
  FailIf(failed, "gt", type, subject.address, last);
}

// Of groups of one length in one array, only the greatest offset needs a comparison.
void BoundsTests::TestOffsets(const std::vector<const Subject*>& alike, std::string& failed) {
  const Origin& array = alike[0]->check().origin;
  const int bits = AddressBits(alike[0]->check());
  const std::string type = absl::StrCat("u", bits), begin = BoundsOf(*alike[0]).begin;
  std::string greatest;
  for (const Subject* subject : alike) {
    const std::string offset = out_.Compute(bits, "sub." + type, subject->address,
                                            Plus(bits, begin, -subject->group->Low()));
    greatest = greatest.empty() ? offset : out_.Compute(bits, "max." + type, greatest, offset);
    TestAlignments({subject}, failed);
  }
  std::string places =
      absl::StrCat(std::max<int64_t>(array.end - array.begin - Length(*alike[0]) + 1, 0));
  if (array.variable->size == 0) {
    const std::string size = out_.Compute(32, "mov.u32", "%dynamic_smem_size");
    places = out_.Compute(32, "max.s32", Plus(32, size, 1 - Length(*alike[0])), 0);
    if (bits == 64) places = out_.Compute(64, "cvt.u64.u32", places);
  }
  FailIf(failed, "ge", type, greatest, places);
}

void BoundsTests::TestStaleness(const std::vector<const Subject*>& subjects, std::string& failed) {
  const std::vector<uint32_t>& roots = plan_.parameter_roots;
  uint32_t bits = 0;
  for (const Subject* subject : subjects) {
    const Check& check = subject->check();
    if (check.kind == BoundsKind::kCarried) bits = UINT32_MAX;
    if (check.kind == BoundsKind::kParameter)
      bits |= StaleBit(std::ranges::find(roots, check.origin.begin) - roots.begin());
  }
  if (bits == 0) return;
  if (stale_.empty()) stale_ = out_.NewRegister(32);
  FailIf(failed, "ne", "u32", out_.Compute(32, "and.b32", stale_, bits), "0");
}

void BoundsTests::TestEach(const std::vector<const Subject*>& subjects, std::string& failed) {
  std::vector<const Subject*> maybe_misaligned;
  for (const Subject* subject : subjects) {
    if (IsInArray(*subject)) {
      TestOffsets({subject}, failed);
      continue;
    }
    const bool has_limit = subject->check().kind == BoundsKind::kParameter &&
                           subject->size.empty() && TestAgainstLimit(*subject, failed);
    if (!has_limit) TestAgainstBounds(*subject, failed);
    if (!has_limit || !subject->group->MostAligned().check->aligned_like_root)
      maybe_misaligned.push_back(subject);
  }
  TestAlignments(maybe_misaligned, failed);
}

std::string BoundsTests::Test(const std::vector<Subject>& subjects) {
  std::string failed;
  std::vector<const Subject*> always;
  for (const Subject& subject : subjects) {
    if (subject.active.empty()) always.push_back(&subject);
  }
  TestStaleness(always, failed);
  std::set<const Subject*> tested;
  for (const Subject& subject : subjects) {
    if (tested.contains(&subject)) continue;
    if (!subject.active.empty()) {
      std::vector<const Subject*> alike;
      for (const Subject& other : subjects) {
        if (other.active == subject.active) alike.push_back(&other);
      }
      tested.insert(alike.begin(), alike.end());
      std::string own;
      TestStaleness(alike, own);
      TestEach(alike, own);
      own = out_.Compute(1, "and.pred", own, subject.active);
      failed = failed.empty() ? own : out_.Compute(1, "or.pred", failed, own);
    } else if (IsInArray(subject)) {
      std::vector<const Subject*> alike;
      for (const Subject& other : subjects) {
        if (IsInArray(other) && other.active.empty() &&
            other.check().origin == subject.check().origin &&
            other.check().access.space == subject.check().access.space &&
            Length(other) == Length(subject)) {
          alike.push_back(&other);
        }
      }
      tested.insert(alike.begin(), alike.end());
      TestOffsets(alike, failed);
    } else {
      TestEach({&subject}, failed);
    }
  }
  return failed;
}

bool BoundsTests::RefreshCaches(const std::vector<Subject>& subjects) {
  std::set<Reg> refreshed;
  for (const Subject& subject : subjects) {
    if (subject.check().kind != BoundsKind::kCached) continue;
    if (!refreshed.insert(subject.check().origin.owner).second) continue;
    const Cache& cache = caches_.at(subject.check().origin.owner);
    const std::string done = out_.NewLabel(), found = out_.NewLabel();
    const auto if_covered = [&](const std::string& target) {
      const std::string above = out_.Compute(1, "setp.ge.u64", subject.root, cache.bounds.begin);
      out_.Line("@$0 bra $1",
                out_.Compute(1, "setp.lt.and.u64", subject.root, cache.bounds.end, above), target);
    };
    if_covered(done);
    if (!function_.is_kernel) {
      MoveBounds("", false, cache.bounds, offsetof(Frame, last_found));
      if_covered(found);
    }
    out_.OpenScope();
    out_.Line(".param .b32 launch; .param .b64 pointer; .param .b32 hint");
    out_.Line(".param .align 8 .b8 bounds[16]; st.param.b32 [launch], $0", LaunchAddress());
    out_.Line("st.param.b64 [pointer], $0; st.param.b32 [hint], $1", subject.root, cache.hint);
    out_.Line("call (bounds), __cudaguard_probe, (launch, pointer, hint)");
    out_.Line("ld.param.b64 $0, [bounds]; ld.param.b64 $1, [bounds+8]", cache.bounds.begin,
              cache.bounds.end);
    out_.CloseScope();
    if (cache.kept_at != 0) MoveBounds("", true, cache.bounds, offsetof(Frame, last_found));
    out_.Label(found);
    KeepCache(subject);
    out_.Label(done);
  }
  return !refreshed.empty();
}

void BoundsTests::MoveBounds(absl::string_view guard, bool stores, const Bounds& bounds,
                             size_t offset) {
  out_.Line(
      stores ? "$0 st.local.v2.u64 [$1+$2], {$3, $4}" : "$0 ld.local.v2.u64 {$3, $4}, [$1+$2]",
      guard, kFrameRegister, offset, bounds.begin, bounds.end);
}

void BoundsTests::KeepCache(const Subject& subject) {
  const Cache& cache = caches_.at(subject.check().origin.owner);
  if (cache.kept_at != 0) MoveBounds("", true, cache.bounds, cache.kept_at);
}

void BoundsTests::ReloadCachesIfFreed() {
  if (caches_.empty()) return;
  const std::string flag = out_.Compute(
      32, "ld.local.u32", absl::StrCat("[", kFrameRegister, "+", offsetof(Frame, has_freed), "]"));
  const std::string guard = "@" + out_.Compute(1, "setp.ne.u32", flag, 0);
  for (const auto& [owner, cache] : caches_) MoveBounds(guard, false, cache.bounds, cache.kept_at);
}

void BoundsTests::StartFromHint(const Cache& cache) {
  const auto header = [&](int bits, size_t field) {
    return out_.Compute(bits, absl::StrCat("ld.param.u", bits),
                        absl::StrCat("[", kLaunchParameter, "+", field, "]"));
  };
  const std::string runtime = header(64, offsetof(LaunchHeader, runtime));
  const std::string rest = out_.Compute(64, "mov.b64", 0);
  out_.Line("@$0 ld.global.v2.u64 {$1, $2}, [$3+$4]", out_.Compute(1, "setp.ne.u64", runtime, 0),
            cache.bounds.begin, rest, runtime,
            offsetof(Runtime, hints) + cache.hint * sizeof(Hint));
  const std::string is_ours = out_.Compute(
      1, "setp.eq.u32", out_.Compute(32, "cvt.u32.u64", out_.Compute(64, "shr.u64", rest, 32)),
      header(32, offsetof(LaunchHeader, sequence)));
  const std::string size =
      out_.Compute(32, "selp.b32", out_.Compute(32, "cvt.u32.u64", rest), 0, is_ours);
  out_.Line("add.s64 $0, $1, $2", cache.bounds.end, cache.bounds.begin,
            out_.Compute(64, "cvt.u64.u32", size));
}

void BoundsTests::WritePrologue() {
  for (const auto& [owner, cache] : caches_) {
    out_.Line("mov.b64 $0, 0; mov.b64 $1, 0", cache.bounds.begin, cache.bounds.end);
    if (!function_.is_kernel) MoveBounds("", false, cache.bounds, cache.kept_at);
    if (cache.hint != kHints) StartFromHint(cache);
  }
  if (stale_.empty()) return;

  const std::string node =
      out_.Compute(64, "ld.param.u64",
                   absl::StrCat("[", kLaunchParameter, "+", offsetof(LaunchHeader, node), "]"));
  out_.Line("mov.b32 $0, 0", stale_);
  out_.Line("@$0 ld.global.u32 $1, [$2+$3]", out_.Compute(1, "setp.ne.u64", node, 0), stale_, node,
            offsetof(NodeState, stale));
}

}  // namespace cudaguard::instrument
