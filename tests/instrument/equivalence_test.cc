// Random kernels do the same with checks as without, except for exactly the bad accesses.
#include <gtest/gtest.h>

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/instrument/checked_run.h"

namespace cudaguard::instrument {
namespace {

constexpr uint64_t kSharedBytes = 256;

// Addresses its buffers in the ways that compilers do, and now and then too far or askew.
class KernelMaker {
 public:
  explicit KernelMaker(int seed) : random_(seed) {}

  int Pick(int count) { return static_cast<int>(random_() % count); }

  std::string Make() {
    Line(
        "mov.u32 %r0, 0; cvta.to.global.u64 %d0, %a; cvta.to.global.u64 %d1, %b; ld.global.u64 "
        "%d2, [%c];");
    Line(
        "setp.lt.u32 %p0, %t, 4; selp.b64 %d3, %d0, %d1, %p0; cvt.u32.u64 %r1, %n; mov.u32 %r2, "
        "tile;");
    for (int part = Pick(3); part >= 0; --part) Pick(3) == 0 ? Accesses() : Loop();
    Line("st.global.u32 [%c+8], %r0;");
    return KernelWith(body_, absl::StrCat(".shared .align 16 .b8 tile[", kSharedBytes, "];"));
  }

  // The lines whose accesses are to shared memory.
  std::set<int> shared_lines;

 private:
  template <typename... Arguments>
  void Line(absl::string_view format, const Arguments&... arguments) {
    absl::SubstituteAndAppend(&body_, format, arguments...);
    body_ += '\n';
    ++lines_;
  }
  std::string New(absl::string_view kind) { return absl::StrCat("%", kind, ++registers_); }
  template <typename T>
  T Any(const std::vector<T>& choices) {
    return choices[Pick(choices.size())];
  }

  std::string Index() {
    const std::string from = Any(indices_), to = New("r");
    switch (Pick(8)) {
      case 0:
        Line("add.s32 $0, $1, $2;", to, from, Pick(9) - 2);
        break;
      case 1:
        Line("mad.lo.s32 $0, $1, $2, $3;", to, from, Any<std::string>({"2", "%t", "-1"}),
             Any(indices_));
        break;
      case 2:
        Line("and.b32 $0, %r0, $1;", to, Any<int>({7, 63}));
        break;
      case 3:
        Line("shl.b32 $0, $1, 1; or.b32 $0, $0, 1;", to, from);
        break;
      case 4:
        Line("sub.s32 $0, %r1, $1;", to, from);
        break;
      default:
        return from;
    }
    return indices_.emplace_back(to);
  }

  std::string Pointer() {
    const std::string from = Any(pointers_), to = New("d"), offset = New("d");
    const int scale = Any<int>({4, 4, 4, 4, 8, 16, 2});
    switch (Pick(7)) {
      case 0:
        Line("add.s64 $0, $1, $2;", to, from, scale * Pick(4));
        break;
      case 1:
        Line("mad.wide.s32 $0, $2, $3, $1;", to, from, Index(), scale);
        break;
      case 2:
        Line("cvt.s64.s32 $2, $3; shl.b64 $4, $2, 2; add.s64 $0, $4, $1;", to, from, offset,
             Index(), New("d"));
        break;
      case 3:
      case 4:
        Line("mul.wide.$5 $2, $3, $4; add.s64 $0, $1, $2;", to, from, offset, Index(), scale,
             Pick(4) ? "s32" : "u32");
        break;
      default:
        return from;
    }
    return pointers_.emplace_back(to);
  }

  void Access() {
    std::string guard, space = Pick(4) ? ".global" : "", base;
    if (Pick(5) == 0) {
      const std::string predicate = New("p");
      Line("setp.lt.s32 $0, $1, 6;", predicate, Index());
      guard = absl::StrCat(Pick(2) ? "@!" : "@", predicate, " ");
    }
    if (Pick(4) == 0) {
      space = ".shared";
      Line("mad.lo.s32 $0, $1, 4, %r2;", base = New("r"), Index());
    } else {
      base = Pointer();
    }
    for (int repeat = Pick(3); repeat >= 0; --repeat) {
      const std::string place = absl::StrCat("[", base, "+", 4 * Pick(6), "]"), x = New("r"),
                        y = New("r");
      if (space == ".shared") shared_lines.insert(lines_ + 1);
      switch (Pick(6)) {
        case 0:
        case 1:
          Line("$0st$1.u32 $2, %r0;", guard, space, place);
          break;
        case 2:
          Line("mov.u32 $3, 5; $0atom$1.add.u32 $3, $2, 3; xor.b32 %r0, %r0, $3;", guard, space,
               place, x);
          break;
        case 3:
          Line("ld$0.v2.u32 {$2, $3}, $1; mad.lo.u32 %r0, $2, $3, %r0;", space, place, x, y);
          break;
        default:
          Line("mov.u32 $3, 1; $0ld$1.u32 $3, $2; add.u32 %r0, %r0, $3; and.b32 $4, $3, 15;", guard,
               space, place, x, y);
          indices_.push_back(y);
      }
    }
  }

  void Conditional() {
    const std::string skip = New("p"), label = New("L").substr(1);
    Line("setp.gt.s32 $0, $1, 8; @$0 bra $2;", skip, Index(), label);
    const std::vector<std::string> indices = indices_, pointers = pointers_;
    Access();
    Line("$0:", label);
    indices_ = indices;
    pointers_ = pointers;
  }

  void Accesses() {
    for (int count = Pick(5); count >= 0; --count) {
      if (Pick(12) == 0) Line("bar.sync 0;");
      Pick(4) == 0 ? Conditional() : Access();
    }
  }

  void Loop() {
    const std::vector<std::string> indices = indices_, pointers = pointers_;
    const std::string counter = New("r"), limit = New("r"), walker = New("d"), again = New("p");
    const int step = Any<int>({1, 1, 2, -1, -3}), label = registers_;
    Line("add.s32 $0, %t, $2; mad.lo.s32 $1, %r1, $3, $0; mov.u64 $4, $5;", counter, limit,
         step > 0 ? 0 : 20, step, walker, Any(pointers_));
    Line("L$0:", label);
    indices_.insert(indices_.end(), 3, counter);
    pointers_.insert(pointers_.end(), 3, walker);
    Accesses();
    Line("add.s64 $0, $0, $1; add.s32 $2, $2, $3;", walker, Any<int>({4, 8, 16, -4, 6}), counter,
         step);
    if (Pick(4) == 0) Access();
    const std::string how =
        Pick(3) == 0 ? "ne" : absl::StrCat(step > 0 ? "l" : "g", Pick(2) ? "t" : "e");
    Line("setp.$0.s32 $1, $2, $3;", how, again, counter, limit);
    Line(Pick(2) ? "@$0 bra L$1;" : "@!$0 bra E$1; bra.uni L$1; E$1:", again, label);
    if (Pick(2)) Access();
    indices_ = indices;
    pointers_ = pointers;
  }

  std::mt19937 random_;
  std::string body_;
  int lines_ = 0, registers_ = 9;
  std::vector<std::string> indices_ = {"%t"};
  std::vector<std::string> pointers_ = {"%d0", "%d0", "%d1", "%d2", "%d3"};
};

TEST(Equivalence, OnlyBadAccessesAreLeftOutAndAllAreReported) {
  int clean_runs = 0;
  for (int seed = 0; seed < 150; ++seed) {
    KernelMaker maker(seed);
    const std::string ptx = maker.Make();
    SCOPED_TRACE(absl::StrCat("seed ", seed, "\n", ptx));
    CheckedRun checked(ptx);
    Interpreter plain(ptx);
    std::map<uint64_t, uint64_t> sizes;
    const auto allocate = [&](uint64_t size) {
      return sizes.emplace(checked.Allocate(size), size).first->first;
    };
    const auto buffer = [&] {
      return allocate(maker.Pick(2) ? 4096 : 40 + maker.Pick(200)) + 8 * maker.Pick(5);
    };
    const Words words = {buffer(), buffer(), allocate(16), 1u + maker.Pick(6)};
    const uint64_t loaded = buffer();
    for (int i = 0; i < 8; ++i) plain.device_memory[words[2] + i] = loaded >> 8 * i;
    checked.machine.device_memory = plain.device_memory;
    plain.thread = checked.machine.thread = maker.Pick(8);

    std::map<std::pair<int, Verdict>, uint64_t> counts;
    plain.allows = [&](int line, uint64_t address, uint32_t size) {
      const bool shared = maker.shared_lines.contains(line);
      bool inside = shared && address >= Interpreter::kSharedBase &&
                    address + size <= Interpreter::kSharedBase + kSharedBytes;
      for (const auto& [begin, bytes] : sizes)
        inside |= address >= begin && address + size <= begin + bytes;
      if (inside && address % size == 0) return true;
      ++counts[{line, inside   ? Verdict::kMisaligned
                      : shared ? Verdict::kSharedOutOfBounds
                               : Verdict::kOutOfBounds}];
      // Elsewhere in the block's shared memory there may be live data.
      return shared && address % size == 0 &&
             address + size <= Interpreter::kSharedBase + kSharedBytes;
    };
    plain.Run(Pack(words));
    std::set<CheckedRun::Report> expected;
    for (const auto& [key, count] : counts) expected.insert({key.first, key.second, count});

    ASSERT_EQ(checked.Launch(words), expected);
    ASSERT_EQ(checked.machine.device_memory, plain.device_memory);
    ASSERT_EQ(checked.machine.shared_memory, plain.shared_memory);
    if (!expected.empty()) continue;
    ++clean_runs;
    ASSERT_EQ(checked.machine.slow_path_calls, 0);
  }
  EXPECT_GT(clean_runs, 5);
}

}  // namespace
}  // namespace cudaguard::instrument
