#include "instrument/sass/callee_copies.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "instrument/binary/attributes.h"
#include "instrument/binary/raw_bytes.h"
#include "instrument/binary/relocations.h"

namespace cudaguard::instrument::sass {
namespace {

constexpr size_t kFunctionAlignment = 128;
// A record states its size in 16 bits, and the kernel's own words come on top.
constexpr size_t kMostAddedWords = 4096;

std::vector<Elf64_Rela> RelocationsOf(const FunctionSections& function, bool has_addends) {
  const Cubin::Section* section = function.relocations[has_addends];
  return section != nullptr ? ReadRelocations(*section) : std::vector<Elf64_Rela>();
}

// Moves the instructions that `attribute` names. False if it says nothing of any.
bool ShiftOffsets(Attribute& attribute, uint32_t by) {
  std::vector<uint32_t>& words = attribute.words;
  const auto shift_every = [&](size_t stride) {
    for (size_t i = 0; i < words.size(); i += stride) words[i] += by;
    return true;
  };
  switch (attribute.id) {
    case Attribute::kExits:
    case Attribute::kGroupInstructions:
    case Attribute::kWarpWideInstructions:
    case Attribute::kSystemCalls:
      return shift_every(1);
    case Attribute::kUnusedLoadBytes:
      return shift_every(2);
    case Attribute::kGroupMasks:
      return true;
    case Attribute::kIndirectTargets:
      // For each branch: its offset, a word, the number of targets, and those.
      for (size_t at = 0; at + 3 <= words.size();) {
        const size_t end = std::min(at + 3 + words[at + 2], words.size());
        words[at] += by;
        for (at += 3; at < end; ++at) words[at] += by;
      }
      return true;
    default:
      return false;
  }
}

class Joiner {
 public:
  Joiner(uint32_t kernel_symbol, const FunctionSections& kernel, const FunctionsBySymbol& functions,
         const InstructionSet& set, size_t most_bytes)
      : kernel_symbol_(kernel_symbol),
        kernel_(kernel),
        functions_(functions),
        set_(set),
        most_text_(kernel.text->bytes.size() + most_bytes) {}

  JoinedKernel Join() && {
    Append(kernel_symbol_, kernel_);
    // Each copy brings relocations of its own.
    while (!due_.empty()) {
      const auto [has_addend, relocation] = due_.back();
      due_.pop_back();
      if (!RedirectCall(relocation)) joined_.relocations[has_addend].push_back(relocation);
    }
    for (auto& relocations : joined_.relocations)
      std::ranges::stable_sort(relocations, {}, &Elf64_Rela::r_offset);
    WriteAttributes();
    return std::move(joined_);
  }

 private:
  uint32_t Append(uint32_t symbol, const FunctionSections& function) {
    const auto start = static_cast<uint32_t>(joined_.text.size());
    joined_.text += function.text->bytes;
    joined_.pieces.push_back({start, static_cast<uint32_t>(function.text->index)});
    for (const bool has_addend : {false, true}) {
      for (Elf64_Rela relocation : RelocationsOf(function, has_addend)) {
        relocation.r_offset += start;
        // A place inside the function is where one of its calls returns to.
        if (ELF64_R_SYM(relocation.r_info) == symbol && relocation.r_addend != 0) {
          relocation.r_info = ELF64_R_INFO(kernel_symbol_, ELF64_R_TYPE(relocation.r_info));
          relocation.r_addend += start;
        }
        due_.emplace_back(has_addend, relocation);
      }
    }
    return start;
  }

  bool HasKnownCode(absl::string_view text) const {
    for (size_t at = 0; const auto native = ReadAt<Instruction>(text, at); at += sizeof(*native)) {
      if (!IsKnown(Canonical(*native, set_))) return false;
    }
    return !text.empty() && text.size() % kFunctionAlignment == 0;
  }

  std::optional<uint32_t> Copy(uint32_t symbol, const FunctionSections& function) {
    const size_t start = joined_.text.size();
    if (start % kFunctionAlignment != 0 || start + function.text->bytes.size() > most_text_ ||
        function.info == nullptr || !HasKnownCode(function.text->bytes))
      return std::nullopt;
    for (const bool has_addend : {false, true}) {
      if (function.relocations[has_addend] != nullptr && kernel_.relocations[has_addend] == nullptr)
        return std::nullopt;
    }
    std::optional<std::vector<Attribute>> attributes = ReadAttributes(function.info->bytes);
    if (!attributes) return std::nullopt;
    // The linker has already given the kernel what the other attributes say.
    std::vector<const Attribute*> shifted;
    size_t words = added_word_count_;
    for (Attribute& attribute : *attributes) {
      if (ShiftOffsets(attribute, start)) {
        words += shifted.emplace_back(&attribute)->words.size();
      } else if (!attribute.IsHarmless()) {
        return std::nullopt;
      }
    }
    if (words > kMostAddedWords) return std::nullopt;
    added_word_count_ = words;
    for (const Attribute* attribute : shifted)
      std::ranges::copy(attribute->words, std::back_inserter(added_words_[attribute->id]));
    return Append(symbol, function);
  }

  // Whether it was that of a call, which now leads to a copy and so needs none.
  bool RedirectCall(const Elf64_Rela& relocation) {
    const auto callee = functions_.find(ELF64_R_SYM(relocation.r_info));
    if (callee == functions_.end()) return false;
    const uint64_t at = relocation.r_offset;
    const auto call = ReadAt<Instruction>(joined_.text, at);
    if (call && call->opcode() == kCallAbsolute && relocation.r_addend == 0) {
      const auto [start, is_new] = starts_.try_emplace(callee->first);
      if (is_new) start->second = Copy(callee->first, callee->second);
      if (const std::optional<int64_t> target = start->second) {
        const int64_t distance = (*target - static_cast<int64_t>(at)) / int64_t{sizeof(*call)} - 1;
        const Instruction near = WithDistance(call->With(kOpcode, kCallRelative), distance, set_);
        joined_.text.replace(at, sizeof(near), BytesOf(near));
        return true;
      }
    }
    joined_.calls_originals = true;
    return false;
  }

  void WriteAttributes() {
    joined_.info = kernel_.info->bytes;
    for (const auto& [id, words] : added_words_) ExtendAttribute(joined_.info, id, words);
  }

  const uint32_t kernel_symbol_;
  const FunctionSections& kernel_;
  const FunctionsBySymbol& functions_;
  const InstructionSet& set_;
  const size_t most_text_;
  JoinedKernel joined_;
  std::vector<std::pair<bool, Elf64_Rela>> due_;                   // With whether it has an addend.
  absl::flat_hash_map<uint32_t, std::optional<uint32_t>> starts_;  // Of the copies, by symbol.
  std::map<uint8_t, std::vector<uint32_t>> added_words_;           // By attribute.
  size_t added_word_count_ = 0;
};

}  // namespace

JoinedKernel JoinCallees(uint32_t kernel_symbol, const FunctionSections& kernel,
                         const FunctionsBySymbol& functions, const InstructionSet& set,
                         size_t most_bytes) {
  return Joiner(kernel_symbol, kernel, functions, set, most_bytes).Join();
}

}  // namespace cudaguard::instrument::sass
