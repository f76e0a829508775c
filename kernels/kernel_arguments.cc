#include "kernels/kernel_arguments.h"

#include <algorithm>
#include <cstring>
#include <functional>
#include <tuple>

#include "absl/hash/hash.h"
#include "base/driver/packed_parameters.h"
#include "instrument/device/judge.h"
#include "shadow/shadow_table.h"

namespace cudaguard {
namespace {

using instrument::kLargestElement;

uint64_t FirstWord(absl::string_view bytes) {
  uint64_t word = 0;
  if (bytes.size() >= kWord) std::memcpy(&word, bytes.data(), kWord);
  return word;
}

// A one-based pointer to memory without a redzone before it lies outside all allocations, or in the
// last bytes of its neighbour's redzone. With the wrong bounds, each access would be a slow one.
void AdoptNextPlace(Use& use) {
  Use next{.address = use.address + kLargestElement};
  Shadow().Locate({&next, 1});
  if (next.StartsInside() && !next.place.freed && next.place.begin > use.address)
    use.place = next.place;
}

}  // namespace

KernelArguments::KernelArguments(const Kernel& kernel, void** parameters, void** extra)
    : kernel_(kernel), pointers_(parameters), packed_(PackedParameters(extra)) {
  // Past the parameters there may be padding, or our own from a graph node that was read back.
  if (packed_ && kernel.layout != nullptr)
    packed_ = packed_->substr(0, kernel.layout->header_offset);
}

bool KernelArguments::IsWellFormed() const {
  if (kernel_.parameters.empty()) return true;
  if (pointers_ == nullptr) return is_packed();
  return !is_packed() &&
         std::none_of(pointers_, pointers_ + kernel_.parameters.size(), std::logical_not());
}

absl::string_view KernelArguments::BytesOf(size_t parameter) const {
  const auto [offset, size] = kernel_.parameters[parameter];
  if (is_packed()) return absl::ClippedSubstr(*packed_, offset, size);
  return {static_cast<const char*>(pointers_[parameter]), size};
}

uint64_t KernelArguments::WordAt(uint32_t offset) const {
  const size_t index = ParameterIndex(kernel_.parameters, offset);
  return FirstWord(absl::ClippedSubstr(BytesOf(index), offset - kernel_.parameters[index].offset));
}

void KernelArguments::Describe(Work& work) const {
  if (!IsWellFormed()) return;
  const ShadowTable& shadow = Shadow();
  // A Use is large, and one parameter may hold hundreds of pointers.
  absl::InlinedVector<std::tuple<uint64_t, uint16_t, uint16_t>, 128> candidates;
  for (size_t index = 0; index < kernel_.parameters.size(); ++index) {
    const absl::string_view bytes = BytesOf(index);
    const uint32_t start = kernel_.parameters[index].offset;
    work.argument_hash = absl::HashOf(work.argument_hash, bytes);
    for (size_t at = -start % kWord; at + kWord <= bytes.size(); at += kWord) {
      const uint64_t word = FirstWord(bytes.substr(at));
      if (!shadow.MayHold(word) && !shadow.MayHold(word + kLargestElement)) continue;
      candidates.emplace_back(word, index, start + at);
    }
  }
  Uses& uses = work.uses;
  uses.reserve(candidates.size());
  for (const auto& [address, parameter, offset] : candidates)
    uses.push_back({.address = address, .parameter = parameter, .offset = offset});
  shadow.Locate(uses);
  for (Use& use : uses) {
    if (use.address < use.place.begin || use.address > use.place.end) AdoptNextPlace(use);
  }
  uses.erase(
      std::remove_if(uses.begin(), uses.end(), [](const Use& use) { return !use.place.tracked(); }),
      uses.end());
  if (kernel_.layout == nullptr) return;
  const std::vector<uint32_t>& roots = kernel_.layout->root_offsets;
  for (size_t i = 0; i < kernel_.layout->root_traits.size(); ++i) {
    Use* use = std::ranges::lower_bound(uses, roots[i], {}, &Use::offset);
    if (use != uses.end() && use->offset == roots[i]) use->traits |= kernel_.layout->root_traits[i];
  }
}

}  // namespace cudaguard
