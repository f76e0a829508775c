#include "instrument/bounds_tests.h"

#include <algorithm>

namespace cudaguard::instrument {
namespace {

// In a cluster, the bits above these of a shared address name the block.
constexpr int64_t kWindowMask = 0xffffff;

}  // namespace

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
  const std::string capped = out_.Compute(32, "min.u32", value, INT32_MAX / access.size_scale);
  return out_.Compute(32, "mul.lo.u32", capped, access.size_scale);
}

Subject BoundsTests::Describe(const AccessGroup& group) {
  const Check& check = *group.leader().check;
  const Access& access = check.access;
  const auto name = [&](Reg reg) { return reg == kNoReg ? "" : out_.Name(reg); };
  Subject subject = {.group = &group,
                     .address = Address(check, out_.Text(*access.base)),
                     .root = name(check.shadow.root),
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
  Bounds& cache = caches_[origin.owner];
  if (cache.begin.empty()) cache = {out_.NewRegister(64), out_.NewRegister(64)};
  return cache;
}

std::string BoundsTests::RootOf(const Subject& subject) {
  const Origin& origin = subject.check().origin;
  if (origin.kind != Origin::kParameter) return subject.root.empty() ? "0" : subject.root;
  return out_.Compute(64, "ld.param.u64", out_.Text(PackedParameter(function_, origin.begin)));
}

std::string BoundsTests::LaunchField(size_t offset) {
  if (function_.is_kernel) {
    return out_.Compute(64, "ld.param.u64", absl::StrCat("[", kLaunchParameter, "+", offset, "]"));
  }
  return out_.Compute(
      64, "ld.local.u64",
      absl::StrCat("[", kFrameRegister, "+", offsetof(Frame, launch) + offset, "]"));
}

// Bounds are small positive numbers, so signed comparisons with adjusted bounds cannot wrap, and
// need no arithmetic on the address.
std::string BoundsTests::TestOne(const Subject& subject, std::string failed) {
  const AccessGroup& group = *subject.group;
  const int bits = AddressBits(subject.check());
  const std::string type = absl::StrCat(".s", bits);
  const auto plus = [&](const std::string& value, int64_t constant) {
    return constant == 0 ? value : out_.Compute(bits, "add" + type, value, constant);
  };
  const auto fail_if = [&](const std::string& comparison, const std::string& a,
                           const std::string& b, const std::string& as) {
    failed = failed.empty() ? out_.Compute(1, "setp." + comparison + as, a, b)
                            : out_.Compute(1, "setp." + comparison + ".or" + as, a, b, failed);
  };
  const Origin& origin = subject.check().origin;
  const Bounds bounds = BoundsOf(subject);
  const int64_t room =
      static_cast<int64_t>(origin.end - origin.begin) - (group.High() - group.Low());
  if (origin.kind == Origin::kVariable && room >= 0 && subject.size.empty()) {
    const std::string offset =
        out_.Compute(bits, "sub" + type, subject.address, plus(bounds.begin, -group.Low()));
    fail_if("gt", offset, absl::StrCat(room), absl::StrCat(".u", bits));
  } else {
    std::string last = plus(bounds.end, -group.High());
    if (!subject.size.empty()) {
      last =
          out_.Compute(bits, "sub" + type, last,
                       bits == 64 ? out_.Compute(64, "cvt.u64.u32", subject.size) : subject.size);
    }
    fail_if("lt", subject.address, plus(bounds.begin, -group.Low()), type);
    fail_if("gt", subject.address, last, type);
  }
  const AccessGroup::Member& strictest = group.MostAligned();
  if (!strictest.check->known_aligned) {
    const int64_t mask = strictest.check->access.alignment - 1;
    const std::string low =
        bits == 64 ? out_.Compute(32, "cvt.u32.u64", subject.address) : subject.address;
    fail_if("ne", out_.Compute(32, "and.b32", low, mask), absl::StrCat(-strictest.offset & mask),
            ".u32");
  }
  return failed;
}

std::string BoundsTests::Test(const std::vector<Subject>& subjects) {
  std::string failed;
  if (std::ranges::any_of(
          subjects, [](const Subject& s) { return s.check().kind == BoundsKind::kFromHost; })) {
    if (stale_.empty()) stale_ = out_.NewRegister(1);
    failed = stale_;
  }
  for (const Subject& subject : subjects) {
    if (subject.active.empty()) {
      failed = TestOne(subject, failed);
    } else {
      const std::string own = out_.Compute(1, "and.pred", TestOne(subject, ""), subject.active);
      failed = failed.empty() ? own : out_.Compute(1, "or.pred", failed, own);
    }
  }
  return failed;
}

bool BoundsTests::RefreshCaches(const std::vector<Subject>& subjects) {
  std::set<Reg> refreshed;
  for (const Subject& subject : subjects) {
    if (subject.check().kind != BoundsKind::kCached) continue;
    if (!refreshed.insert(subject.check().origin.owner).second) continue;
    const Bounds cache = BoundsOf(subject);
    const std::string root = RootOf(subject), done = out_.NewLabel();
    const std::string above = out_.Compute(1, "setp.ge.u64", root, cache.begin);
    out_.Line("@$0 bra $1", out_.Compute(1, "setp.lt.and.u64", root, cache.end, above), done);
    out_.OpenScope();
    out_.Line(".param .b64 runtime; .param .b64 pointer; .param .align 8 .b8 bounds[16]");
    out_.Line("st.param.b64 [runtime], $0", LaunchField(offsetof(LaunchHeader, runtime)));
    out_.Line("st.param.b64 [pointer], $0", root);
    out_.Line("call (bounds), __cudaguard_probe, (runtime, pointer)");
    out_.Line("ld.param.b64 $0, [bounds]; ld.param.b64 $1, [bounds+8]", cache.begin, cache.end);
    out_.CloseScope();
    out_.Label(done);
  }
  return !refreshed.empty();
}

void BoundsTests::WritePrologue() {
  for (const auto& [owner, cache] : caches_) {
    out_.Line("mov.b64 $0, 0; mov.b64 $1, 0", cache.begin, cache.end);
  }
  if (stale_.empty()) return;
  const std::string node = LaunchField(offsetof(LaunchHeader, node));
  const std::string flag = out_.Compute(32, "mov.b32", 0);
  out_.Line("@$0 ld.global.u32 $1, [$2+$3]", out_.Compute(1, "setp.ne.u64", node, 0), flag, node,
            offsetof(NodeState, stale));
  out_.Line("setp.ne.u32 $0, $1, 0", stale_, flag);
}

}  // namespace cudaguard::instrument
