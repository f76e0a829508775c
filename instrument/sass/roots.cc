#include "instrument/sass/roots.h"

#include <algorithm>
#include <array>
#include <bitset>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "instrument/device/sighting.h"
#include "instrument/sass/accesses.h"

namespace cudaguard::instrument::sass {
namespace {

// What a register may be derived from, if it is the upper half of a pointer. Indices seldom reach
// that half, so it tells more than the lower one. From the bottom: up to three parameter words in
// ascending order, as one more than their index; then bits that stand for all other sources.
using Tags = uint64_t;
constexpr int kWordBits = 16;
constexpr int kParameterBits = kMostRootsOfSite * kWordBits;
constexpr int kOtherTags = 64 - kParameterBits;
constexpr Tags kParameterMask = (Tags{1} << kParameterBits) - 1;

uint32_t FirstWord(Tags tags) { return tags & ((1 << kWordBits) - 1); }

// Once there is another source, the parameters no longer matter.
Tags Union(Tags a, Tags b) {
  if (a == b || a == 0 || b == 0) return a | b;
  if ((a | b) > kParameterMask) return (a | b) & ~kParameterMask;
  Tags united = 0;
  for (int at = 0; (a | b) != 0; at += kWordBits) {
    if (at == kParameterBits) return Tags{1} << kParameterBits;
    const uint32_t least = std::min(FirstWord(a) - 1, FirstWord(b) - 1) + 1;
    if (FirstWord(a) == least) a >>= kWordBits;
    if (FirstWord(b) == least) b >>= kWordBits;
    united |= Tags{least} << at;
  }
  return united;
}

// One result of an instruction, as the union of some places of the state and some tags.
struct Step {
  uint32_t instruction;
  uint16_t result;
  std::array<uint16_t, 3> sources;
  Tags tags = 0;
};

bool HasNoResult(int opcode) {
  switch (opcode) {
    case kR2P:
    case kFsetp:
    case kIsetp:
    case kPlop3:
    case kDsetp:
    case kHsetp2:
    case kStsm:
    case kUniform + kIsetp:
    case kUniform + kPlop3:
    case 0x102:
    case kNop:
    case kDepbar:
    case 0x11d:
    case kStg256:
    case kSt:
    case kStg:
    case kSts:
    case kRedg:
    case kRedgFloat:
    case 0x18f:
    case 0x192:
    case 0x1ab:
    case kLdgsts:
    case 0x1af:
    case kBulkCopy:
    case kBulkReduction:
      return true;
    default:
      return false;
  }
}

// How many of the two fields for predicate results the instruction has.
int PredicateResults(int opcode) {
  constexpr int kVote = 0x006, kImadHigh = 0x027, kCheckDivision = 0x102;
  switch (opcode) {
    case kIadd3:
    case kAddPair:
    case kMinMax:
    case kIsetp:
    case kFsetp:
    case kDsetp:
    case kHsetp2:
    case kPlop3:
      return 2;
    case kLea:
    case kLop3:
    case kImad:
    case kImadWide:
    case kImadHigh:
    case kVote:
    case kCheckDivision:
    case kLdg:
      return 1;
    default:
      return opcode >= kShfl || opcode == kLdg256;
  }
}

// The state has a place that stays empty, then registers, uniform registers and stack words. Each
// has a twin, kMostPlaces further on, for its value where the guard of its last write held.
constexpr size_t kMostPlaces = 1024;
constexpr uint16_t kSpare = kMostPlaces;  // The empty place needs no twin.

class Translator {
 public:
  Translator(int registers, int uniform_zero)
      : registers_(registers), uniform_zero_(uniform_zero), places_(1 + registers + uniform_zero) {}

  void StartBlock() {
    for (uint32_t& version : versions_) version = ++last_version_;
  }

  // Its stack pointer may be another than its caller's.
  void StartFunction() { stack_.clear(); }

  void Add(uint32_t index, Instruction instruction, bool is_relocated) {
    Translate(index, instruction, is_relocated);
    if (instruction.opcode() == kR2P) StartBlock();
    const int results = PredicateResults(instruction.opcode());
    if (results > 0) versions_[instruction[kPredicateResult]] = ++last_version_;
    if (results > 1) versions_[instruction[kSecondPredicateResult]] = ++last_version_;
  }

  // As `instruction` sees it, which is the next to be added.
  std::array<uint16_t, 2> UpperHalvesOfAddress(Instruction instruction) {
    const Accesses special = HopperAccessesOf(instruction);
    const Access access =
        special.empty() ? AccessOf(instruction).value_or(Access()) : special.back();
    instruction_ = access.has_uniform_guard ? instruction.With(kGuard, kTrue) : instruction;
    return {access.base_is_single ? uint16_t{0} : AsSeen(Place(access.base + 1, false)),
            access.uniform_base == kNoUniform ? uint16_t{0}
                                              : AsSeen(Place(access.uniform_base + 1, true))};
  }

  size_t places() const { return places_; }
  bool IsRegister(size_t place) const {
    return std::cmp_less_equal(place, registers_ + uniform_zero_);
  }

  std::vector<Step> steps;

 private:
  void Translate(uint32_t index, Instruction instruction, bool is_relocated) {
    index_ = index;
    instruction_ = instruction;
    const int opcode = instruction.opcode();
    if (opcode == kCallAbsolute || CallsThroughPointer(instruction)) {
      constexpr int kFirstReturned = 4, kMostReturned = 12;
      for (int i = 0; i < kMostReturned; ++i) Set(Place(kFirstReturned + i, false), {}, OtherTag());
    }
    if (instruction.is_control() || HasNoResult(opcode)) return;
    is_uniform_ = (opcode >= kUniform && opcode < 0xc0) || opcode == kS2UR;
    if (is_relocated) return Set(Result(0), {}, OtherTag());
    if (!AddMemory()) AddArithmetic();
  }

  uint16_t Place(int64_t number, bool is_uniform) const {
    if (number >= (is_uniform ? uniform_zero_ : registers_)) return 0;
    return 1 + number + (is_uniform ? registers_ : 0);
  }

  // A place, or the tags of a constant.
  struct Operand {
    uint16_t place = 0;
    Tags tags = 0;
  };

  uint16_t Result(int word) const { return Place(instruction_[kResult] + word, is_uniform_); }
  Tags OtherTag() { return Tags{1} << (kParameterBits + others_++ % kOtherTags); }

  // Equal for guards that have one value, and differs in the last bit for opposite ones. 0 for
  // none.
  uint32_t Guard() const {
    const int64_t guard = instruction_[kGuard];
    return guard == kTrue ? 0 : versions_[guard % kNot] * 2 + guard / kNot;
  }
  uint16_t AsSeen(uint16_t place) const {
    return Guard() != 0 && guards_[place] == Guard() ? place + kMostPlaces : place;
  }

  void Set(uint16_t result, std::array<uint16_t, 3> sources, Tags tags = 0) {
    if (result == 0) return;
    for (uint16_t& source : sources) source = AsSeen(source);
    const uint32_t earlier = std::exchange(guards_[result], Guard());
    const auto twin = static_cast<uint16_t>(result + kMostPlaces);
    if (Guard() == 0) return steps.push_back({index_, result, sources, tags});
    if (earlier == (Guard() ^ 1)) {
      // Between them, the two writes leave nothing of what was there.
      steps.push_back({index_, kSpare, sources, tags});
      steps.push_back({index_, result, {twin, kSpare}});
      return steps.push_back({index_, twin, {kSpare}});
    }
    steps.push_back({index_, twin, sources, tags});
    steps.push_back({index_, result, {result, twin}});
  }
  void Unite(int word, Operand a, Operand b, Operand c) {
    Set(Result(word), {a.place, b.place, c.place}, Union(Union(a.tags, b.tags), c.tags));
  }

  Tags ConstantTags(int word) {
    const int64_t offset = instruction_[kConstantOffset] + int64_t{4} * word - kParameters;
    // The driver's own constants are sizes, but for the bases of the generic windows.
    constexpr int64_t kFirstWindow = 0x18 - kParameters, kStackTopOffset = kStackTop - kParameters;
    if (instruction_[kConstantBank] != 0) return OtherTag();
    if (offset < 0) return offset < kFirstWindow || offset == kStackTopOffset ? 0 : OtherTag();
    return offset % 8 == 4 ? offset / 8 + 1 : 0;
  }

  // A word has one once this function has stored to it.
  uint16_t StackPlace(int word) {
    const int64_t offset = instruction_.Signed(kOffset) / 4 + word;
    if (instruction_[kA] != kStackPointer || instruction_[kHasUniform] != 0) return 0;
    if (instruction_.opcode() == kStl && !stack_.contains(offset) && places_ < kMostPlaces)
      stack_[offset] = places_++;
    return stack_.contains(offset) ? stack_[offset] : 0;
  }

  bool AddMemory() {
    const int opcode = instruction_.opcode();
    const int words = RegistersMoved(instruction_);
    if (opcode == kStl) {
      for (int i = 0; i < words; ++i) Set(StackPlace(i), {Place(instruction_[kB] + i, false)});
    } else if (opcode == kLdl) {
      for (int i = 0; i < words; ++i)
        Set(Result(i), {StackPlace(i)}, StackPlace(i) == 0 ? OtherTag() : 0);
    } else if (opcode == kLdc || opcode == kUldc) {
      const bool is_direct = opcode == kLdc
                                 ? instruction_[kA] == kZero && instruction_[kHasUniform] == 0
                                 : instruction_[kHasUniform] == 0;
      for (int i = 0; i < words; ++i) Set(Result(i), {}, is_direct ? ConstantTags(i) : OtherTag());
    } else if (opcode == kLd || opcode == kLdg || opcode == kLds) {
      for (int i = 0; i < words; ++i) Set(Result(i), {}, OtherTag());
    } else if (opcode == kLdg256) {
      for (int i = 0; i < 4; ++i) {
        for (const Field quad : {kResult, kC})
          Set(Place(instruction_[quad] + i, false), {}, OtherTag());
      }
    } else if (opcode >= 0x180) {
      // Shuffles, atomics and special registers may all yield half a pointer.
      const std::optional<Access> access = AccessOf(instruction_);
      for (int i = 0; i < (access ? access->size / 4 : 1); ++i) Set(Result(i), {}, OtherTag());
    } else {
      return false;
    }
    return true;
  }

  // What stands in the field of B, which some forms use for the third source.
  Operand InFieldB(int word) {
    switch (instruction_[kForm]) {
      case 1:
        return {Place(instruction_[kB] + word, is_uniform_)};
      case 3:
      case 5:
        return {0, ConstantTags(word)};
      case 6:
      case 7:
        return {Place(instruction_[kB] + word, true)};
      default:
        return {};
    }
  }
  bool IsSwapped() const {
    return instruction_[kForm] == 2 || instruction_[kForm] == 3 || instruction_[kForm] == 7;
  }
  Operand InFieldC(int word) const { return {Place(instruction_[kC] + word, is_uniform_)}; }
  Operand A(int word = 0) const { return {Place(instruction_[kA] + word, is_uniform_)}; }
  Operand B() { return IsSwapped() ? InFieldC(0) : InFieldB(0); }
  Operand C(int word = 0) { return IsSwapped() ? InFieldB(word) : InFieldC(word); }

  void AddArithmetic() {
    const bool has_number = instruction_[kForm] == 4;
    switch (is_uniform_ ? instruction_.opcode() - kUniform : instruction_.opcode()) {
      case kMov:
      case kLea:
        return Unite(0, B(), {}, {});
      case kSel:
      case kViadd:
        return Unite(0, A(), B(), {});
      case kIadd3:
        return Unite(0, A(), B(), C());
      case kImad:
        return Unite(0, has_number && instruction_[kImmediate] == 1 ? A() : Operand(), C(), {});
      case kImadWide:
        Unite(1, C(1), {}, {});
        return Unite(0, C(), {}, {});
      case kAddPair:
      case kSelPair:
      case kMovPair: {
        const int opcode = instruction_.opcode() & ~kUniform;
        for (const int word : {1, 0}) {
          Unite(word, opcode != kMovPair ? A(word) : Operand(), InFieldB(word),
                opcode == kAddPair ? InFieldC(word) : Operand());
        }
        return;
      }
      case kLop3:
        return Unite(0, A(), B(), C());
      case kR2UR:
        return Set(Place(instruction_[kResult], true), {A().place});
      case kCS2R:
        Set(Result(1), {});
        [[fallthrough]];
      default:
        return Set(Result(0), {});
    }
  }

  const int registers_, uniform_zero_;
  size_t places_;
  absl::flat_hash_map<int64_t, uint16_t> stack_;
  std::array<uint32_t, kMostPlaces> guards_{};  // Of each place's last write.
  std::array<uint32_t, 8> versions_{};          // Of each predicate.
  uint32_t last_version_ = 0;
  uint32_t others_ = 0;
  uint32_t index_ = 0;
  Instruction instruction_;
  bool is_uniform_ = false;
};

Roots RootsOf(Tags tags) {
  Roots roots{.source = static_cast<uint32_t>(tags >> kParameterBits)};
  for (tags &= kParameterMask; tags != 0; tags >>= kWordBits)
    roots.parameters.push_back((FirstWord(tags) - 1) * 8);
  return roots;
}

// Each pair of registers is a source of its own.
std::vector<Tags> UnknownArguments(size_t places) {
  std::vector<Tags> state(places);
  for (size_t place = 1; place < places; ++place)
    state[place] = Tags{1} << (kParameterBits + (place - 1) / 2 % kOtherTags);
  return state;
}

using Places = std::bitset<kMostPlaces>;

// Returns whether `into` grew.
bool Merge(std::span<const Tags> state, std::vector<Tags>& into, const Places* only = nullptr) {
  Tags added = into.empty();
  into.resize(state.size());
  for (size_t i = 0; i < state.size(); ++i) {
    if (only != nullptr && !(*only)[i]) continue;
    const Tags united = Union(state[i], into[i]);
    added |= united ^ std::exchange(into[i], united);
  }
  return added != 0;
}

// The registers that a call of `function` may change.
Places WrittenBy(const Subroutine& function, std::span<const Block> blocks,
                 const Translator& translator) {
  Places written;
  for (const uint32_t index : function.reached) {
    for (auto step = std::ranges::lower_bound(translator.steps, blocks[index].begin, {},
                                              &Step::instruction);
         step != translator.steps.end() && step->instruction < blocks[index].end; ++step) {
      if (translator.IsRegister(step->result)) written.set(step->result);
    }
  }
  return written;
}

}  // namespace

std::vector<Roots> TraceRoots(std::span<const Instruction> code, std::span<const Block> blocks,
                              std::span<const uint32_t> sites, const std::vector<bool>& relocated,
                              int registers, int uniform_zero) {
  Translator translator(registers, uniform_zero);
  translator.steps.reserve(code.size());
  std::vector<std::array<uint16_t, 2>> addresses;
  const std::vector<Subroutine> functions = FindSubroutines(code, blocks);
  for (const Block& block : blocks) {
    translator.StartBlock();
    if (std::ranges::binary_search(functions, &block - blocks.data(), {}, &Subroutine::entry))
      translator.StartFunction();
    for (uint32_t i = block.begin; i < block.end; ++i) {
      while (addresses.size() < sites.size() && sites[addresses.size()] == i)
        addresses.push_back(translator.UpperHalvesOfAddress(code[i]));
      translator.Add(i, code[i], relocated[i]);
    }
  }
  const std::vector<Step>& steps = translator.steps;
  std::vector<Places> results;
  for (const Subroutine& function : functions)
    results.push_back(WrittenBy(function, blocks, translator));

  std::vector<Tags> found(sites.size());
  std::vector<std::vector<Tags>> at_start(blocks.size());
  at_start[0].resize(translator.places());
  std::vector<Tags> state(2 * kMostPlaces);
  std::set<uint32_t> due = {0};
  std::vector<uint32_t> callees;  // Where each function that only a pointer leads to starts.
  const bool has_such_calls = std::ranges::any_of(code, CallsThroughPointer);
  for (size_t unreached = 0;;) {
    if (due.empty()) {
      while (unreached < blocks.size() && !at_start[unreached].empty()) ++unreached;
      if (!has_such_calls || unreached == blocks.size()) break;
      at_start[unreached] = UnknownArguments(translator.places());
      callees.push_back(blocks[unreached].begin);
      due.insert(unreached);
    }
    const uint32_t index = due.extract(due.begin()).value();
    const Block& block = blocks[index];
    std::ranges::copy(at_start[index], state.begin());
    auto step = std::ranges::lower_bound(steps, block.begin, {}, &Step::instruction);
    const auto run_up_to = [&](uint32_t end) {
      for (; step != steps.end() && step->instruction < end; ++step) {
        Tags tags = step->tags;
        for (const uint16_t source : step->sources) tags = Union(tags, state[source]);
        state[step->result] = tags;
      }
    };
    for (auto site = std::ranges::lower_bound(sites, block.begin);
         site != sites.end() && *site < block.end; ++site) {
      run_up_to(*site);
      const auto [own, uniform] = addresses[site - sites.begin()];
      found[site - sites.begin()] = Union(state[own], state[uniform]);
    }
    run_up_to(block.end);
    const auto at_end = std::span(state).first(translator.places());
    for (const uint32_t next : block.next) {
      if (Merge(at_end, at_start[next])) due.insert(next);
    }
    for (size_t i = 0; block.returns && i < functions.size(); ++i) {
      if (std::ranges::count(functions[i].returns, index) == 0) continue;
      for (const uint32_t next : functions[i].resumptions) {
        if (Merge(at_end, at_start[next], &results[i])) due.insert(next);
      }
    }
  }
  std::vector<Roots> roots;
  roots.reserve(sites.size());
  for (size_t i = 0; i < sites.size(); ++i) {
    roots.push_back(RootsOf(found[i]));
    roots.back().callee = std::ranges::upper_bound(callees, sites[i]) - callees.begin();
  }
  return roots;
}

}  // namespace cudaguard::instrument::sass
