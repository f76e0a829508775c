#include "kernels/modules/gaps.h"

#include <map>
#include <mutex>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/coverage.h"
#include "base/immortal.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

constexpr size_t kMostNamedKernels = 4;
constexpr size_t kLongestName = 80;

struct Wording {
  const char* id;
  const char* why;
  const char* fix = "";
  GapNotice notice = GapNotice::kPrinted;
};

Wording WordingOf(GapReason reason) {
  switch (reason) {
    case GapReason::kSwitchedOff:
      return {"inline-off", "inline=0", "", GapNotice::kJsonOnly};
    case GapReason::kNotSelected:
      return {"not-selected", "left out by kernels= or skip_kernels="};
    case GapReason::kNvidiaLibrary:
      return {"nvidia-library", "NVIDIA's code is never rewritten", "", GapNotice::kJsonOnly};
    case GapReason::kNoPtx:
      return {"no-ptx", "no PTX for this GPU", "; build with -lineinfo or -arch=native"};
    case GapReason::kUnreadableImage:
      return {"unreadable-image", "the module's format is not known"};
    case GapReason::kUnsupportedPtx:
      return {"unsupported-ptx", "the PTX cannot be rewritten"};
    case GapReason::kCompileFailed:
      return {"compile-failed", "the checked code did not compile"};
    case GapReason::kTooSlow:
      return {"compile-limit", "adding them took too long", "; raise compile_limit="};
    case GapReason::kLaunchLimits:
      return {"launch-limits", "they would need more registers or shared memory than it may use"};
    case GapReason::kMixedGpus:
      return {"mixed-gpus", "the GPUs differ in architecture",
              "; choose like ones with CUDA_VISIBLE_DEVICES"};
    case GapReason::kUnsupportedDriver:
      return {"unsupported-driver", "the driver lacks something they need"};
    case GapReason::kNone:
    case GapReason::kNotSeenLoading:
      break;
  }
  return {"not-seen-loading", "their module was loaded by a private route",
          "; a CUDA runtime before 12 does that"};
}

// Whether `kernel` is among the first few in `group`.
bool EarnsName(const std::string& group, const std::string& kernel) {
  struct Named {
    std::mutex mutex;
    std::map<std::string, std::set<std::string>> by_group;
  };
  auto& named = Immortal<Named>();
  const std::lock_guard lock(named.mutex);
  std::set<std::string>& kernels = named.by_group[group];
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

std::atomic<uint64_t>& GapCounter(const Gap& gap, const std::string& kernel,
                                  const std::string& origin) {
  const Wording wording = WordingOf(gap.reason);
  const std::string file = origin.substr(origin.rfind('/') + 1);
  const std::string name = ShortName(kernel);
  const bool nameable =
      wording.notice == GapNotice::kPrinted && !name.empty() && !IsInstalled(origin);
  const bool named = nameable && EarnsName(wording.id + file, name);
  return CoverageGap(
      wording.id,
      absl::StrCat(named      ? name
                   : nameable ? "other kernels"
                              : "kernels",
                   file.empty() ? "" : " in ", file, " ran without inline checks: ", wording.why,
                   named && !gap.detail.empty() ? " (" + gap.detail + ")" : "", wording.fix),
      wording.notice);
}

std::atomic<uint64_t>& PartialChecksCounter(const std::string& kernel) {
  constexpr const char* kId = "unchecked-instructions";
  const std::string name = ShortName(kernel);
  return CoverageGap(
      kId,
      absl::StrCat("some memory instructions of ", EarnsName(kId, name) ? name : "other kernels",
                   " are of kinds that inline checks do not cover"),
      GapNotice::kJsonOnly);
}

}  // namespace cudaguard
