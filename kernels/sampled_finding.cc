#include "kernels/sampled_finding.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/modules/checked_module.h"
#include "kernels/modules/refusal.h"
#include "report/reporter.h"
#include "report/text.h"

namespace cudaguard {
namespace {

using instrument::AccessSite;
using instrument::Record;
using instrument::Verdict;

Kind KindOf(Verdict verdict) {
  switch (verdict) {
    case Verdict::kRace:
    case Verdict::kRaceInWarp:
    case Verdict::kCopyNotAwaited:
      return Kind::kSharedRace;
    case Verdict::kUnwrittenShared:
      return Kind::kUninitializedRead;
    default:
      return Kind::kBarrierMisuse;
  }
}

// These often work, as lanes stay in step, or as the garbage never reaches a result.
bool IsWarning(Verdict verdict) {
  return verdict == Verdict::kRaceInWarp || verdict == Verdict::kAbsentLane ||
         verdict == Verdict::kUnwrittenShared;
}

Dim3 OtherThread(const Record& record) {
  const auto [width, height] = record.block_shape;
  return {record.other_thread % width, record.other_thread / width % height,
          record.other_thread / width / height};
}

std::string LineOf(const KernelInfo& kernel) {
  return kernel.line != 0 ? absl::StrCat("line ", kernel.line) : "its place";
}

std::string Memory(const AccessSite& site) {
  const std::string name = ArrayName(site);
  return name.empty() ? "shared memory" : "shared array " + name;
}

// `finding` has both sides.
std::string ExplainRace(const FailedAccess& access, const AccessSite& other_site,
                        Finding& finding) {
  const Verdict verdict = access.record.verdict;
  // Whichever came second saw it, but one race is to make one report: the write leads.
  const bool swaps = verdict != Verdict::kCopyNotAwaited && other_site.writes &&
                     (!access.site.writes || finding.other->kernel->line < finding.kernel->line);
  if (swaps) std::swap(finding.kernel, finding.other->kernel);
  const KernelInfo &own = *finding.kernel, &other = *finding.other->kernel;
  const std::string who =
      absl::StrCat("thread (", absl::StrJoin(other.thread.value_or(Dim3()), ", "), ")");
  const std::string memory = Memory(access.site.variable.empty() ? other_site : access.site);
  if (verdict == Verdict::kCopyNotAwaited) {
    finding.hints.push_back(absl::StrCat(
        "a barrier does not wait for the copy at ", LineOf(other),
        ". The thread that starts it must run cp.async.wait_group before the barrier."));
    return absl::StrCat(access.site.writes ? "writes " : "reads ", memory,
                        " while an asynchronous copy of ", who, " may still be filling it");
  }
  const bool in_warp = verdict == Verdict::kRaceInWarp;
  finding.hints.push_back(absl::StrCat(
      "put ", in_warp ? "__syncwarp()" : "__syncthreads()", " between the accesses at ",
      LineOf(own), " and ", LineOf(other),
      "; in a loop, also between the last of them and the first of the next round.",
      in_warp ? " The lanes of a warp need not run in step, whether or not the memory is volatile."
              : ""));
  return absl::StrCat("writes ", memory, " where ", who, in_warp ? " of the same warp" : "",
                      access.site.writes && other_site.writes ? " writes another value" : " reads",
                      ", with no barrier between");
}

std::string Explain(const FailedAccess& access, Finding& finding) {
  const instrument::Record& record = access.record;
  switch (record.verdict) {
    case Verdict::kDifferentBarriers:
      if (finding.other->kernel->line < finding.kernel->line)
        std::swap(finding.kernel, finding.other->kernel);
      finding.hints.emplace_back(
          "every thread of a block that has not exited must reach the same __syncthreads().");
      return "has threads of one block wait at different barriers";
    case Verdict::kMaskOmitsCaller:
      finding.hints.emplace_back(
          "a mask must name every lane that runs the instruction; __ballot_sync gives it.");
      return absl::StrFormat("runs a warp instruction in a lane that its mask %#x leaves out",
                             record.mask);
    case Verdict::kAbsentLane:
      finding.hints.emplace_back(
          "give the block whole warps that all take part, or do not use such a lane's value.");
      return absl::StrFormat(
          "computes with a shuffle from a lane that is not there; only lanes %#x are", record.mask);
    case Verdict::kUnwrittenShared:
      return absl::StrCat("computes with a part of ", Memory(access.site),
                          " that its block has not written");
    default:
      return ExplainRace(access, SitesOf(*access.launch.module)[record.other_site], finding);
  }
}

// A compiler may copy one barrier into two branches.
bool AreOneBarrier(const AccessSite& a, const AccessSite& b) {
  return a.locations[0].line != 0 &&
         std::ranges::equal(a.locations, b.locations, [](const auto& x, const auto& y) {
           return x.line == y.line && x.file == y.file;
         });
}

}  // namespace

void ReportObserved(const FailedAccess& access, uint64_t count) {
  const instrument::Record& record = access.record;
  const std::vector<AccessSite>& sites = SitesOf(*access.launch.module);
  const Kind kind = KindOf(record.verdict);
  const bool has_other = kind == Kind::kSharedRace || record.verdict == Verdict::kDifferentBarriers;
  if (has_other && record.other_site >= sites.size()) return;
  if (record.verdict == Verdict::kDifferentBarriers &&
      AreOneBarrier(access.site, sites[record.other_site]))
    return;
  const auto describe = [&] {
    Finding finding = DescribeLaunchOf(access);
    finding.kind = kind;
    if (IsWarning(record.verdict)) finding.severity = Severity::kWarning;
    if (has_other) {
      KernelInfo other = KernelAt(access.launch, record.other_site);
      other.block = finding.kernel->block;
      other.thread = OtherThread(record);
      finding.other = {finding.api, std::move(other), finding.stack};
    }
    finding.message = absl::StrCat(NameWithoutSignature(access.launch.kernel->name), " ",
                                   Explain(access, finding));
    if (record.size != 0) {
      finding.access = {record.address, record.size};
      finding.details.push_back(
          {"access", absl::StrFormat("%s at %#x of the block's shared memory",
                                     Counted(record.size, "byte"), record.address)});
    }
    if (finding.kernel->line == 0)
      finding.hints.emplace_back("Build with -lineinfo to see the lines in the kernel.");
    return finding;
  };
  Report(
      {kind, access.launch.stack, absl::HashOf(access.launch.kernel, record.site, record.verdict)},
      describe, count);
}

}  // namespace cudaguard
