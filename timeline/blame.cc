#include "timeline/blame.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/driver/driver.h"
#include "report/text.h"
#include "shadow/shadow_table.h"
#include "stacks/source_identity.h"

namespace cudaguard {
namespace {

constexpr size_t kMostListed = 16;

std::string NameOf(const Work& launch) {
  if (!launch.nodes) return Demangle(*launch.kernel);
  return "a graph of " + Counted(launch.nodes->size(), "kernel");
}

LaunchInfo Describe(const Work& launch, bool candidate) {
  CallSite site = Symbolize(launch.stack);
  if (launch.library_call) site.api = launch.library_call->api;
  return {.kernel = NameOf(launch),
          .grid = launch.shape.grid,
          .block = launch.shape.block,
          .stream = reinterpret_cast<uint64_t>(launch.stream),
          .api = site.ApiOr(launch.api),
          .stack = std::move(site.stack),
          .candidate = candidate};
}

// The first candidate from each call site: launches from one site share their blame.
std::vector<const Work*> DistinctCandidates(const Suspects& suspects) {
  std::set<StackId> stacks;
  std::set<std::string> sources;
  std::vector<const Work*> distinct;
  for (const Suspect& suspect : suspects) {
    const StackId stack = suspect.launch.stack;
    if (suspect.candidate && stacks.insert(stack).second &&
        sources.insert(SourceIdentity(stack)).second) {
      distinct.push_back(&suspect.launch);
    }
  }
  return distinct;
}

void ListLaunches(const Suspects& suspects, Finding& finding) {
  std::set<uint64_t> listed;
  for (const Suspect& suspect : suspects) {
    const bool repeat = suspect.candidate && !listed.insert(suspect.launch.Signature()).second;
    if (!repeat && finding.launches.size() < kMostListed) {
      finding.launches.push_back(Describe(suspect.launch, suspect.candidate));
    }
  }
}

void ListArguments(const Work& launch, Finding& finding) {
  std::set<Sequence> listed;
  for (const Work& kernel : launch.kernels()) {
    for (const Use& argument : kernel.uses) {
      if (!LooksLikePointer(argument)) continue;
      const std::optional<Allocation> allocation = Shadow().Find(argument.address);
      if (!allocation || allocation->allocated_at > launch.sequence ||
          finding.arguments.size() == kMostListed ||
          !listed.insert(allocation->allocated_at).second)
        continue;
      AllocationInfo info = cudaguard::Describe(*allocation);
      info.role = absl::StrCat("argument ", argument.parameter + 1);
      if (launch.nodes) absl::StrAppend(&info.role, " of ", Demangle(*kernel.kernel));
      // A pool's blocks are freed and reused all the time, and never unmapped.
      const bool stale = allocation->freed() && allocation->freed_at < launch.sequence &&
                         allocation->kind != MemoryKind::kPoolBlock;
      if (stale && !finding.allocation) {
        finding.allocation = info;
        finding.hints.push_back(absl::StrCat(
            info.role, " was freed before the launch, so this is probably a use after free."));
      }
      // A library call has listed its operands under better names.
      if (std::ranges::count(finding.arguments, info.address, &AllocationInfo::address) > 0)
        continue;
      finding.arguments.push_back(std::move(info));
    }
  }
}

void ListNodes(const std::vector<Work>& graph, Finding& finding) {
  std::set<StackId> listed;
  for (const Work& kernel : graph) {
    if (listed.size() == kMostListed || !listed.insert(kernel.stack).second) continue;
    finding.related_stacks.push_back(
        {absl::StrCat(Demangle(*kernel.kernel), " was put in the graph at"),
         Symbolize(kernel.stack).stack});
  }
}

void BlameLibrary(const LibraryCall& call, Finding& finding) {
  finding.blame = Blame::kLibrary;
  finding.details.push_back(
      {"library", absl::StrCat(call.library, "; every operand was inside its allocation")});
  finding.hints.push_back(absl::StrCat("the call is valid, so ", call.library,
                                       " itself went outside an operand. As a workaround run with "
                                       "CUDAGUARD_OPTIONS=pad=64K, or more, "
                                       "which keeps memory readable after each allocation."));
}

const char* MeaningOf(CUresult error) {
  switch (error) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
      return "accessed unmapped memory";
    case CUDA_ERROR_MISALIGNED_ADDRESS:
      return "accessed a misaligned address";
    case CUDA_ERROR_LAUNCH_TIMEOUT:
      return "was stopped by the driver's watchdog timer";
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
      return "overflowed or corrupted its stack";
    case CUDA_ERROR_ECC_UNCORRECTABLE:
      return "met an uncorrectable memory error";
    default:
      return "faulted";
  }
}

}  // namespace

const Suspect* PrimeSuspect(const Suspects& suspects) {
  // A launch that was given no memory hardly faults, and one with checks would have said so.
  const auto likelihood = [](const Work& launch) {
    bool has_memory = launch.nodes != nullptr || launch.library_call != nullptr, has_freed = false;
    for (const Use& use : launch.uses) {
      has_memory |= LooksLikePointer(use);
      has_freed |= LooksLikePointer(use) && use.place.freed && !use.place.in_block;
    }
    if (launch.instrumented()) return launch.coverage == Coverage::kPartial ? 2 : 0;
    return has_freed ? 4 : has_memory ? 3 : 1;
  };
  const Suspect* prime = nullptr;
  for (const Suspect& suspect : suspects) {
    if (suspect.candidate &&
        (prime == nullptr || likelihood(suspect.launch) > likelihood(prime->launch)))
      prime = &suspect;
  }
  return prime;
}

std::string AssignBlame(const Suspects& suspects, Finding& finding) {
  ListLaunches(suspects, finding);
  const Suspect* prime = PrimeSuspect(suspects);
  if (prime == nullptr) {
    finding.blame = Blame::kUnknown;
    return "GPU work that was not traced";
  }
  const Work& launch = prime->launch;
  LaunchInfo info = Describe(launch, true);
  finding.stack = std::move(info.stack);
  finding.api = info.api;
  finding.thread = launch.thread;
  finding.kernel = KernelInfo{.name = info.kernel};
  if (launch.nodes) {
    ListNodes(*launch.nodes, finding);
  } else {
    finding.details.push_back(LaunchDetail(launch.shape));
  }
  if (launch.library_call) launch.library_call->Describe(finding);
  ListArguments(launch, finding);

  const std::vector<const Work*> candidates = DistinctCandidates(suspects);
  if (candidates.size() > 1) {
    finding.blame = Blame::kUnknown;
    for (const Work* other :
         std::span(candidates).first(std::min(candidates.size(), kMostListed))) {
      if (other->stack == launch.stack) continue;
      finding.related_stacks.push_back(
          {absl::StrCat("another candidate, ", NameOf(*other), ", was launched at"),
           Symbolize(other->stack).stack});
    }
    finding.hints.emplace_back(
        "each of these launches is only a candidate. Run with sync_launches=1 to single one out.");
    return absl::StrFormat("one of %d candidate launches", candidates.size());
  }
  if (launch.library_call && launch.library_call->operands_valid) {
    BlameLibrary(*launch.library_call, finding);
  } else if (launch.library_call || PassesThroughNvidiaLibrary(launch.stack)) {
    finding.blame = Blame::kUnknown;
  } else {
    return launch.nodes ? absl::StrCat("the replay of ", info.kernel)
                        : absl::StrCat("kernel ", info.kernel);
  }
  return absl::StrCat("a kernel of ", info.api);
}

void DescribeAssert(const std::string& culprit, Finding& finding) {
  finding.kind = Kind::kDeviceAssert;
  finding.severity = Severity::kWarning;
  finding.message = absl::StrCat("an assertion failed in ", culprit);
  finding.details.push_back(
      {"effect", "this ends the process's use of CUDA, and a later call gets the error"});
}

Finding DescribeFault(const Suspects& suspects, CUresult error, const char* noticed_by) {
  Finding finding{.kind = Kind::kDeviceFault,
                  .fault = FaultInfo{ErrorName(error), DistinctCandidates(suspects).size()}};
  finding.message = absl::StrCat(AssignBlame(suspects, finding), " ", MeaningOf(error));
  finding.details.push_back(
      {"error", absl::StrCat(ErrorName(error), ", first returned by ", noticed_by)});
  finding.details.push_back(
      {"effect", "the fault ends this process's use of CUDA; nothing after it is checked"});
  if (const Suspect* prime = PrimeSuspect(suspects)) {
    finding.fault->exact = prime->launch.instrumented();
    finding.fault->clean_launches = prime->clean_repeats;
    if (prime->clean_repeats != 0) {
      finding.details.push_back(
          {"before",
           absl::StrCat(prime->clean_repeats,
                        " earlier launches of this kernel with the same arguments were clean")});
    }
    if (prime->launch.instrumented()) {
      finding.details.push_back(
          {"checks", "this launch had inline checks, and they did not see the faulting access"});
      finding.blame = Blame::kUnknown;
    }
  }
  finding.hints.emplace_back(
      "`cudaguard triage -- PROGRAM` reruns it to tell whether the program, a library or the card "
      "is at fault.");
  return finding;
}

}  // namespace cudaguard
