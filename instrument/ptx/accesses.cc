#include "instrument/ptx/accesses.h"

#include <algorithm>
#include <cstdio>
#include <string>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

constexpr int64_t kMaxOffset = int64_t{1} << 30;

// The modifiers that name a state space, in order.
absl::InlinedVector<absl::string_view, 2> SpacesOf(const Statement& statement) {
  absl::InlinedVector<absl::string_view, 2> spaces;
  for (const absl::string_view modifier : absl::StrSplit(statement.opcode, '.')) {
    if (modifier == "global" || modifier == "local" || modifier == "const" ||
        absl::StartsWith(modifier, "shared")) {
      spaces.push_back(modifier);
    }
  }
  return spaces;
}

class Decoder {
 public:
  Decoder(const Statement& statement, const Values& values)
      : statement_(statement), operands_(statement.operands), values_(values) {}

  Accesses Decode() {
    const absl::string_view name = statement_.name();
    if (statement_.Has("param")) return {.has_unknown = IndexesAParameter()};
    if (TouchesNoMemoryOfTheProgram(name)) return {};
    spaces_ = SpacesOf(statement_);
    if (EffectOf(statement_) == Effect::kBarrier) {
      result_.has_unknown = true;
    } else if (name == "ld" || name == "ldu" || name == "atom") {
      AddScalarOrVector(1, name == "atom");
    } else if (name == "touch") {
      Add(1, 0, {.writes = statement_.Has("write"), .size = 1});
    } else if (name == "multimem") {
      AddScalarOrVector(statement_.Has("ld_reduce") ? 1 : 0, !statement_.Has("ld_reduce"));
    } else if (name == "st" && statement_.Has("bulk") && operands_.size() > 1) {
      Access zeroes = {.writes = true, .alignment = 8};
      AddToSize(zeroes, operands_[1], 1);
      Add(0, 0, zeroes);
    } else if (name == "st" || name == "red") {
      AddScalarOrVector(0, true);
    } else if (name == "cp") {
      AddCopy();
    } else if (name == "wmma") {
      AddTile();
    } else if (name == "ldmatrix" || name == "stmatrix") {
      AddMatrixRow(name == "stmatrix");
    } else {
      result_.has_unknown = true;
    }
    return result_;
  }

 private:
  // Textures and surfaces have bounds of their own, and hints may name any address.
  static bool TouchesNoMemoryOfTheProgram(absl::string_view name) {
    for (const absl::string_view other :
         {"tex", "tld4", "txq", "suld", "sust", "sured", "suq", "prefetch", "prefetchu",
          "applypriority", "createpolicy"}) {
      if (name == other) return true;
    }
    return false;
  }

  bool IndexesAParameter() const {
    return std::ranges::any_of(operands_, [&](const Operand& operand) {
      if (operand.kind != Operand::kAddress || operand.elements[0].kind != Operand::kRegister)
        return false;
      const std::optional<Range> at = values_.RangeOf(operand.elements[0]);
      return !at || at->low != at->high;
    });
  }

  void Add(size_t operand, size_t space_index, Access access) {
    const absl::string_view space = space_index < spaces_.size() ? spaces_[space_index] : "";
    if (operand >= operands_.size() || operands_[operand].kind != Operand::kAddress ||
        operands_[operand].value <= -kMaxOffset || operands_[operand].value >= kMaxOffset ||
        access.size >= kMaxOffset) {
      result_.has_unknown = true;
      return;
    }
    if (access.size == 0 && access.size_register == kNoReg) return;
    access.base = &operands_[operand].elements[0];
    access.offset = operands_[operand].value;
    if (space == "global") access.space = Space::kGlobal;
    if (space == "local") access.space = Space::kLocal;
    if (space == "const") access.space = Space::kConstant;
    if (absl::StartsWith(space, "shared")) access.space = Space::kShared;
    result_.known.push_back(access);
  }

  void AddScalarOrVector(size_t operand, bool writes) {
    uint32_t size = TypeBits(statement_.type()) / 8;
    // Hand-written code puts the modifiers in any order.
    for (const absl::string_view modifier : absl::StrSplit(statement_.opcode, '.')) {
      if (size == 0) size = TypeBits(modifier) / 8;
    }
    size *= statement_.Has("v2") ? 2 : statement_.Has("v4") ? 4 : statement_.Has("v8") ? 8 : 1;
    if (size == 0 || statement_.Has("bulk") || operands_.size() < 2) {
      result_.has_unknown = true;
      return;
    }
    uint32_t used =
        statement_.used_bytes == 0 ? size : std::min<uint32_t>(statement_.used_bytes, size);
    // A lane of a wide access that is given as _ is neither read nor written.
    const std::vector<Operand>& lanes = operands_[1 - operand].elements;
    for (size_t count = lanes.size(); count > 1 && lanes[count - 1].text == "_"; --count)
      used = std::min<uint32_t>(used, size / lanes.size() * (count - 1));
    Add(operand, 0, {.writes = writes, .size = used, .alignment = size});
  }

  // Adds `scale` times the operand to the size.
  void AddToSize(Access& access, const Operand& operand, uint32_t scale) const {
    if (const std::optional<int64_t> constant = values_.ConstantOf(operand)) {
      access.size = static_cast<uint32_t>(
          std::min<uint64_t>(access.size + static_cast<uint64_t>(*constant) * scale, kMaxOffset));
    } else if (operand.IsPlainRegister()) {
      access.size_register = operand.reg;
      access.size_is_wide = values_.BitsOf(operand.reg) == 64;
      access.size_scale = scale;
    } else {
      access.size = kMaxOffset;
    }
  }

  // Triton and CUTLASS mask a copy that way.
  bool IsEitherZeroOr(const Operand& operand, int64_t value) const {
    const Statement* choice = values_.OnlyDefinition(operand);
    if (choice == nullptr || !choice->Is("selp") || choice->operands.size() != 4) return false;
    const std::optional<int64_t> first = values_.ConstantOf(choice->operands[1]),
                                 second = values_.ConstantOf(choice->operands[2]);
    return (first == value && second == 0) || (first == 0 && second == value);
  }

  void AddCopy() {
    if (statement_.Has("prefetch")) return;
    const bool bulk = statement_.Has("bulk");
    // A mask leaves bytes out.
    if (operands_.size() < 3 || statement_.Has("cp_mask")) {
      result_.has_unknown = true;
      return;
    }
    Access target = {.writes = true};
    AddToSize(target, operands_[2], 1);
    target.alignment = bulk ? 16 : std::clamp(target.size, 1u, 16u);
    Access source = target;
    source.writes = false;
    if (!bulk && operands_.size() > (statement_.Has("L2::cache_hint") ? 4 : 3)) {
      const Operand& limit = operands_[3];
      if (limit.kind == Operand::kRegister && values_.IsPredicate(limit.reg)) {
        source.skipped_if = &limit;
      } else if (IsEitherZeroOr(limit, target.size)) {
        source.skipped_if_zero = limit.reg;
      } else {
        source.size = 0;
        AddToSize(source, limit, 1);
      }
    }
    if (statement_.extra != kNoReg) {
      source.size = 0;
      source.size_register = statement_.extra;
    }
    Add(0, 0, target);
    Add(1, 1, source);
  }

  void AddTile() {
    int m = 0, n = 0, k = 0;
    const std::string shape(statement_.opcode.substr(
        std::min({statement_.opcode.find(".m8"), statement_.opcode.find(".m16"),
                  statement_.opcode.find(".m32"), statement_.opcode.size()})));
    const int bits = TypeBits(statement_.type());
    if (std::sscanf(shape.c_str(), ".m%3dn%3dk%3d", &m, &n, &k) != 3 || bits < 8) {
      result_.has_unknown = true;
      return;
    }
    uint32_t lines = statement_.Has("b") ? k : m, length = statement_.Has("a") ? k : n;
    if (statement_.Has("col")) std::swap(lines, length);
    const bool writes = statement_.Has("store");
    const uint32_t element = bits / 8;
    Access tile = {.writes = writes, .size = length * element, .alignment = element};
    if (operands_.size() > 2) {
      AddToSize(tile, operands_[2], (lines - 1) * element);
    } else {
      tile.size *= lines;
    }
    Add(writes ? 0 : 1, 0, tile);
  }

  void AddMatrixRow(bool writes) {
    if (!statement_.Has("m8n8")) {
      result_.has_unknown = true;
      return;
    }
    const uint32_t matrices = statement_.Has("x4") ? 4 : statement_.Has("x2") ? 2 : 1;
    Add(writes ? 0 : 1, 0, {.writes = writes, .size = 16, .alignment = 16, .lanes = 8 * matrices});
  }

  const Statement& statement_;
  const std::vector<Operand>& operands_;
  const Values& values_;
  absl::InlinedVector<absl::string_view, 2> spaces_;
  Accesses result_;
};

}  // namespace

Accesses AccessesOf(const Statement& statement, const Values& values) {
  const auto is_address = [](const Operand& operand) { return operand.kind == Operand::kAddress; };
  if (std::none_of(statement.operands.begin(), statement.operands.end(), is_address)) {
    const bool indexes =
        std::ranges::count(statement.operands, Operand::kElement, &Operand::kind) != 0;
    return {.has_unknown = indexes || (statement.Is("wgmma") && statement.Has("mma_async"))};
  }
  Accesses accesses = Decoder(statement, values).Decode();
  const bool is_atomic = statement.Is("atom") || statement.Is("red") || statement.Is("mbarrier");
  for (Access& access : accesses.known) access.is_atomic = is_atomic;
  return accesses;
}

}  // namespace cudaguard::instrument
