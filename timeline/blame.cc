#include "timeline/blame.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/driver/driver.h"
#include "report/text.h"
#include "stacks/source_identity.h"

namespace cudaguard {
namespace {

constexpr size_t kMostListed = 16;

std::string NameOf(const LaunchRecord& launch) {
  if (!launch.graph) return Demangle(launch.run.kernel->name);
  return "a graph of " + Counted(launch.graph->size(), "kernel");
}

LaunchInfo Describe(const LaunchRecord& launch, bool candidate) {
  CallSite site = Symbolize(launch.run.stack);
  if (launch.run.library_call) site.api = launch.run.library_call->api;
  return {.kernel = NameOf(launch),
          .grid = launch.run.grid,
          .block = launch.run.block,
          .stream = reinterpret_cast<uint64_t>(launch.stream),
          .api = site.ApiOr(launch.api),
          .stack = std::move(site.stack),
          .candidate = candidate};
}

// The first candidate from each call site: launches from one site share their blame.
std::vector<const LaunchRecord*> DistinctCandidates(const Suspects& suspects) {
  std::set<StackId> stacks;
  std::set<std::string> sources;
  std::vector<const LaunchRecord*> distinct;
  for (const Suspects::Launch& launch : suspects.launches) {
    const StackId stack = launch.record.run.stack;
    if (launch.candidate && stacks.insert(stack).second &&
        sources.insert(SourceIdentity(stack)).second) {
      distinct.push_back(&launch.record);
    }
  }
  return distinct;
}

void ListLaunches(const Suspects& suspects, Finding& finding) {
  std::set<uint64_t> listed;
  for (const Suspects::Launch& launch : suspects.launches) {
    const bool repeat = launch.candidate && !listed.insert(launch.record.Signature()).second;
    if (!repeat && finding.launches.size() < kMostListed) {
      finding.launches.push_back(Describe(launch.record, launch.candidate));
    }
  }
}

void ListArguments(const LaunchRecord& launch, Finding& finding) {
  std::set<Sequence> listed;
  for (const KernelRun& run : launch.runs()) {
    for (const PointerArgument& argument : run.arguments.pointers) {
      const std::optional<Allocation> allocation = AllocationOf(argument);
      if (!allocation || allocation->allocated_at > launch.sequence ||
          finding.arguments.size() == kMostListed ||
          !listed.insert(allocation->allocated_at).second)
        continue;
      AllocationInfo info = cudaguard::Describe(*allocation);
      info.role = absl::StrCat("argument ", argument.parameter + 1);
      if (launch.graph) absl::StrAppend(&info.role, " of ", Demangle(run.kernel->name));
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

void ListNodes(const std::vector<KernelRun>& graph, Finding& finding) {
  std::set<StackId> listed;
  for (const KernelRun& run : graph) {
    if (listed.size() == kMostListed || !listed.insert(run.stack).second) continue;
    finding.related_stacks.push_back(
        {absl::StrCat(Demangle(run.kernel->name), " was put in the graph at"),
         Symbolize(run.stack).stack});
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

const Suspects::Launch* PrimeSuspect(const Suspects& suspects) {
  const Suspects::Launch* prime = nullptr;
  for (const Suspects::Launch& launch : suspects.launches) {
    if (!launch.candidate) continue;
    if (!launch.record.run.exact) return &launch;
    if (prime == nullptr) prime = &launch;
  }
  return prime;
}

std::string AssignBlame(const Suspects& suspects, Finding& finding) {
  ListLaunches(suspects, finding);
  const Suspects::Launch* prime = PrimeSuspect(suspects);
  if (prime == nullptr) {
    finding.blame = Blame::kUnknown;
    return "GPU work that was not traced";
  }
  const LaunchRecord& launch = prime->record;
  const KernelRun& run = launch.run;
  LaunchInfo info = Describe(launch, true);
  finding.stack = std::move(info.stack);
  finding.api = info.api;
  finding.thread = launch.thread;
  finding.kernel = KernelInfo{.name = info.kernel};
  if (launch.graph) {
    ListNodes(*launch.graph, finding);
  } else {
    finding.details.push_back(LaunchDetail(run.grid, run.block, run.shared_bytes));
  }
  if (run.library_call && run.library_call->describe != nullptr)
    run.library_call->describe(*run.library_call, finding);
  ListArguments(launch, finding);

  const std::vector<const LaunchRecord*> candidates = DistinctCandidates(suspects);
  if (candidates.size() > 1) {
    finding.blame = Blame::kUnknown;
    for (const LaunchRecord* other :
         std::span(candidates).first(std::min(candidates.size(), kMostListed))) {
      if (other->run.stack == run.stack) continue;
      finding.related_stacks.push_back(
          {absl::StrCat("another candidate, ", NameOf(*other), ", was launched at"),
           Symbolize(other->run.stack).stack});
    }
    finding.hints.emplace_back(
        "each of these launches is only a candidate. Run with sync_launches=1 to single one out.");
    return absl::StrFormat("one of %d candidate launches", candidates.size());
  }
  if (run.library_call && run.library_call->operands_valid) {
    BlameLibrary(*run.library_call, finding);
  } else if (run.library_call || PassesThroughNvidiaLibrary(run.stack)) {
    finding.blame = Blame::kUnknown;
  } else {
    return launch.graph ? absl::StrCat("the replay of ", info.kernel)
                        : absl::StrCat("kernel ", info.kernel);
  }
  return absl::StrCat("a kernel of ", info.api);
}

Finding DescribeFault(const Suspects& suspects, CUresult error, const char* noticed_by) {
  Finding finding{.kind = Kind::kDeviceFault,
                  .fault = FaultInfo{ErrorName(error), DistinctCandidates(suspects).size()}};
  finding.message = absl::StrCat(AssignBlame(suspects, finding), " ", MeaningOf(error));
  finding.details.push_back(
      {"error", absl::StrCat(ErrorName(error), ", first returned by ", noticed_by)});
  finding.details.push_back(
      {"effect", "the fault ends this process's use of CUDA; nothing after it is checked"});
  if (const Suspects::Launch* prime = PrimeSuspect(suspects)) {
    finding.fault->exact = prime->record.run.exact;
    finding.fault->clean_launches = prime->clean_repeats;
    if (prime->clean_repeats != 0) {
      finding.details.push_back(
          {"before",
           absl::StrCat(prime->clean_repeats,
                        " earlier launches of this kernel with the same arguments were clean")});
    }
    if (prime->record.run.exact) {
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
