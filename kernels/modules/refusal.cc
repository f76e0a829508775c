#include "kernels/modules/refusal.h"

#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

constexpr size_t kMostNamedKernels = 4;
constexpr size_t kLongestName = 80;

// Whether `kernel` is among the first few of its binary to have this gap.
bool IsAmongFirst(Gap gap, absl::string_view binary, const std::string& kernel) {
  struct Named {
    Mutex mutex{LockRank::kLeaf};
    absl::flat_hash_map<std::pair<Gap, std::string>, absl::flat_hash_set<std::string>> kernels;
  };
  auto& named = Immortal<Named>();
  const std::lock_guard lock(named.mutex);
  auto& kernels = named.kernels[std::pair(gap, std::string(binary))];
  if (kernels.size() < kMostNamedKernels) kernels.insert(kernel);
  return kernels.contains(kernel);
}

// Such a library's kernels mean little to those who use it.
bool IsInstalled(const std::string& path) {
  return absl::StrContains(path, "-packages/") || absl::StartsWith(path, "/usr/lib");
}

std::string ShortName(const std::string& mangled) {
  const std::string name = NameWithoutSignature(mangled);
  if (name.size() <= kLongestName) return name;
  return name.substr(0, std::min(name.find('<'), kLongestName)) + "...";
}

}  // namespace

std::string NameWithoutSignature(const std::string& mangled) {
  const std::string name = Demangle(mangled);
  // From the right: the name ends where the parameters open, and starts after the return type.
  size_t end = name.size();
  int depth = 0;
  for (size_t index = name.size(); index-- > 0;) {
    const char letter = name[index];
    depth += (letter == ')' || letter == '>') - (letter == '(' || letter == '<');
    if (depth != 0) continue;
    if (letter == '(' && end == name.size()) end = index;
    if (letter == ' ') return name.substr(index + 1, end - index - 1);
  }
  return name.substr(0, end);
}

std::atomic<uint64_t>& RefusalCounter(const Refusal& refusal, const std::string& kernel,
                                      const std::string& origin) {
  const Gap gap = refusal.reason.value();
  const absl::string_view binary = BaseName(origin);
  const std::string where = binary.empty() ? "" : absl::StrCat(" in ", binary);
  const std::string name = ShortName(kernel);
  if (!IsPrinted(gap) || name.empty() || IsInstalled(origin)) {
    return GapCounter(gap, "kernels" + where);
  }
  if (!IsAmongFirst(gap, binary, name)) return GapCounter(gap, "other kernels" + where);
  return GapCounter(gap, name + where, refusal.detail.empty() ? "" : " (" + refusal.detail + ")");
}

std::atomic<uint64_t>& PartialChecksCounter(const std::string& kernel) {
  constexpr Gap kGap = Gap::kUncheckedInstructions;
  const std::string name = ShortName(kernel);
  return GapCounter(kGap, IsAmongFirst(kGap, "", name) ? name : "other kernels");
}

}  // namespace cudaguard
