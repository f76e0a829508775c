#include "calls/races/race_report.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "kernels/kernel_finding.h"
#include "kernels/modules/refusal.h"
#include "kernels/table_mirror.h"
#include "report/reporter.h"
#include "shadow/shadow_table.h"
#include "stacks/source_identity.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

// Nullopt if that site proves nothing.
std::optional<uint32_t> SiteNumber(const PastUse& use, Witness::Side side) {
  if (side.site == instrument::kNoSite || !use.kernel->layout->patches) return side.site;
  const std::vector<instrument::Patches::Site>& sites = use.kernel->layout->patches->sites;
  const auto site = std::ranges::find(sites, side.site, &instrument::Patches::Site::id);
  if (site == sites.end() || site->is_ordered) return std::nullopt;
  return site - sites.begin();
}

std::string NameOf(CUstream stream) {
  if (stream == CU_STREAM_LEGACY) return "the default stream";
  if (stream == CU_STREAM_PER_THREAD) return "a thread's default stream";
  return absl::StrFormat("stream %p", static_cast<void*>(stream));
}

bool IsPyTorchs(const Finding& finding) {
  return finding.allocation && absl::StartsWith(finding.allocation->api, "PyTorch");
}

// A library orders the work of its own streams in ways that may be hidden from us.
bool AreOneLibraryCall(const PastUse& a, const PastUse& b) {
  return PassesThroughNvidiaLibrary(a.stack) && PassesThroughNvidiaLibrary(b.stack) &&
         SourceIdentity(a.stack) == SourceIdentity(b.stack);
}

OtherSide AsOtherSide(Finding finding) {
  return {std::move(finding.api), std::move(finding.kernel), std::move(finding.stack)};
}

}  // namespace

Finding DescribeUse(const PastUse& use, Witness::Side side) {
  CallSite call = Symbolize(use.stack);
  Finding finding{.api = call.ApiOr(use.api)};
  finding.stack = std::move(call.stack);
  finding.thread = use.thread;
  if (use.operand != nullptr) finding.operand = use.operand;
  if (use.kernel != nullptr && side.site != instrument::kNoSite) {
    finding.kernel =
        KernelAt({use.kernel->module, use.kernel->layout}, SiteNumber(use, side).value_or(0));
  } else if (use.kernel != nullptr) {
    finding.kernel = FirstAccessThrough(*use.kernel, use.offset, side.writes);
  }
  std::optional<Allocation> allocation = Shadow().Find(use.begin);
  if (!allocation || allocation->allocated_at != use.identity)
    allocation = Mirror().Recall(use.begin, use.end, use.identity);
  finding.allocation =
      allocation ? Describe(*allocation) : AllocationInfo{use.begin, use.end - use.begin};
  return finding;
}

std::string SubjectOf(const PastUse& use, const Finding& described) {
  return use.kernel != nullptr ? "kernel " + NameWithoutSignature(use.kernel->name) : described.api;
}

void ReportStreamRace(const PastUse& earlier, const PastUse& later, const Witness& witness) {
  if (!SiteNumber(earlier, witness.earlier) || !SiteNumber(later, witness.later) ||
      AreOneLibraryCall(earlier, later))
    return;
  Report(
      {Kind::kStreamRace, later.stack, absl::HashOf(earlier.stack, earlier.kernel, later.kernel)},
      [&] {
        Finding first = DescribeUse(earlier, witness.earlier),
                finding = DescribeUse(later, witness.later);
        const auto verb = [](Witness::Side side) { return side.writes ? "writes" : "reads"; };
        const std::string message =
            absl::StrFormat("%s %s memory that %s %s in another stream, with nothing to order them",
                            SubjectOf(later, finding), verb(witness.later),
                            SubjectOf(earlier, first), verb(witness.earlier));
        std::vector<Detail> details = {
            {"earlier", absl::StrCat(SubjectOf(earlier, first), " in ", NameOf(earlier.stream))},
            {"later", absl::StrCat(SubjectOf(later, finding), " in ", NameOf(later.stream))},
            {"both touch",
             absl::StrFormat("%#x, at offset %d", witness.address, witness.address - later.begin)}};
        // A kernel leads, since its line is the more precise place.
        if (first.kernel && !finding.kernel) std::swap(first, finding);
        finding.kind = Kind::kStreamRace;
        finding.message = message;
        finding.details = std::move(details);
        finding.access = {witness.address, 1, static_cast<int64_t>(witness.address - later.begin)};
        finding.other = AsOtherSide(std::move(first));
        if (finding.allocation) {
          finding.allocation->freed = false;  // That came afterwards.
          finding.allocation->free_stack.clear();
        }
        finding.hints.emplace_back(
            IsPyTorchs(finding) ? "call later_stream.wait_stream(earlier_stream) between the two."
                                : "between the two, call cudaEventRecord(event, earlier_stream) "
                                  "and cudaStreamWaitEvent(later_stream, event), or "
                                  "cudaStreamSynchronize(earlier_stream).");
        if (earlier.stream == CU_STREAM_LEGACY || later.stream == CU_STREAM_LEGACY)
          finding.hints.emplace_back(
              "a non-blocking stream and the default stream do not wait for each other.");
        return finding;
      });
}

void ReportEarlyReuse(const PastUse& earlier, const PastUse& later) {
  Report({Kind::kUseAfterFree, earlier.stack, absl::HashOf(earlier.kernel, earlier.offset)}, [&] {
    Finding finding = DescribeUse(earlier, {});
    Finding next = DescribeUse(later, {.writes = true});
    const bool is_tensor = IsPyTorchs(finding) || IsPyTorchs(next);
    finding.kind = Kind::kUseAfterFree;
    finding.message = absl::StrFormat(
        "%s may still be using a %d-byte %s whose memory was freed and handed out again",
        SubjectOf(earlier, finding), earlier.end - earlier.begin, is_tensor ? "tensor" : "array");
    finding.details = {
        {"used in", NameOf(earlier.stream)},
        {"reused by", absl::StrCat(SubjectOf(later, next), " in ", NameOf(later.stream))}};
    finding.other = AsOtherSide(std::move(next));
    finding.hints.emplace_back(
        is_tensor ? "the caching allocator knows only the stream that a tensor was made on. Call "
                    "tensor.record_stream(stream) for the stream that uses it, or wait for that "
                    "stream before dropping it."
                  : "keep the array until the stream that uses it has finished, or wait for that "
                    "stream.");
    return finding;
  });
}

}  // namespace cudaguard
