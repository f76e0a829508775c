#include "report/baseline.h"

#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"
#include "base/input.h"
#include "report/identity.h"
#include "report/json_records.h"
#include "report/suppressions.h"

namespace cudaguard {
namespace {

// For a record that shows one access of many, and does not say how far the others reached.
constexpr uint64_t kLimitForUnknownOverrun = uint64_t{64} << 10;

uint64_t OverrunLimit(const FindingRecord& record) {
  const bool shows_furthest = record.overrun != 0 || (record.count <= 1 && !record.finding.kernel);
  return std::max(PadForOverrun(FurthestOverrun(record)),
                  shows_furthest ? 0 : kLimitForUnknownOverrun);
}

// The outermost module, which is the executable unless a library started the thread.
std::string ProgramOf(const Finding& finding) {
  const Stack& stack = GuiltyStack(finding);
  return stack.empty() ? "" : std::string(BaseName(stack.back().module));
}

// Names for the versions of the program that had the finding. A script has no build id, so each
// of its processes may have run another version.
std::vector<std::string> VersionsOf(const FindingRecord& record) {
  const Stack& stack = GuiltyStack(record.finding);
  if (!stack.empty() && std::ranges::none_of(stack, &std::string::empty, &Frame::build_id))
    return {absl::StrCat(GuiltyFrame(record.finding)->build_id, stack.back().build_id)};
  std::vector<std::string> versions;
  versions.reserve(record.processes.size());
  for (const Origin& origin : record.processes) versions.push_back(origin.process);
  if (versions.empty()) versions.push_back(record.origin.process);
  return versions;
}

}  // namespace

std::vector<FindingRecord> ReadBaseline(const std::string& path) {
  std::vector<FindingRecord> findings;
  absl::flat_hash_map<std::string, SiteCount> totals;
  bool has_records = false;
  const std::vector<std::string> notes = ReadRecords(path, [&](Record&& record) {
    has_records = true;
    if (auto* finding = std::get_if<FindingRecord>(&record)) {
      findings.push_back(std::move(*finding));
    } else if (auto* report = std::get_if<MergedReport>(&record)) {
      std::ranges::move(report->findings, std::back_inserter(findings));
    } else if (const auto* summary = std::get_if<SummaryRecord>(&record)) {
      for (const SiteCount& site : summary->sites) {
        SiteCount& total = totals[site.site];
        total.count = std::max(total.count, site.count);
        total.overrun = std::max(total.overrun, site.overrun);
      }
    }
  });
  if (!has_records && !notes.empty()) throw InputError(notes.front());
  for (FindingRecord& record : findings) {
    if (record.site.empty()) record.site = SiteOf(record.finding);
    if (record.fingerprint.empty()) record.fingerprint = FingerprintOf(record.finding);
    const SiteCount& total = totals[record.site];
    record.count = std::max(record.count, total.count);
    record.overrun = std::max(record.overrun, total.overrun);
  }
  return findings;
}

uint64_t FurthestOverrun(const FindingRecord& record) {
  const auto& access = record.finding.access;
  const auto& allocation = record.finding.allocation;
  if (!access || !allocation || allocation->freed) return record.overrun;
  const auto offset = static_cast<uint64_t>(access->offset);
  if (access->offset < 0) return std::max(record.overrun, -offset);
  const uint64_t end = offset + std::min(access->size, UINT64_MAX - offset);
  return std::max(record.overrun, end - std::min(end, allocation->size));
}

Baseline::Baseline(const std::vector<FindingRecord>& records) {
  for (const FindingRecord& record : records) {
    const Finding& finding = record.finding;
    Group& group = groups_[record.fingerprint];
    uint64_t& limit = group.overrun_limit_by_site[record.site];
    limit = std::max(limit, OverrunLimit(record));
    group.largest_overrun_limit = std::max(group.largest_overrun_limit, limit);

    ProgramSites& program = group.programs[ProgramOf(finding)];
    for (const std::string& version : VersionsOf(record))
      program.sites_by_version[version].insert(record.site);
    if (const Frame* frame = GuiltyFrame(finding)) {
      program.source_lines.insert(frame->source);
      if (!frame->build_id.empty())
        group.guilty_offsets_by_build[frame->build_id].insert(frame->offset);
    }
    if (finding.kernel) kernels_.insert(StableName(finding.kernel->name));
  }
}

size_t Baseline::ProgramSites::Capacity() const {
  size_t most = source_lines.size();
  for (const auto& [version, sites] : sites_by_version) most = std::max(most, sites.size());
  return most;
}

std::optional<uint64_t> Baseline::Claim(const FindingRecord& record) {
  const auto found = groups_.find(record.fingerprint);
  if (found == groups_.end()) return std::nullopt;
  Group& group = found->second;
  const auto same_site = group.overrun_limit_by_site.find(record.site);
  const bool has_site = same_site != group.overrun_limit_by_site.end();

  // In the very build that the baseline saw, nothing has shifted, so another place is another bug.
  if (const Frame* frame = GuiltyFrame(record.finding); frame != nullptr && !has_site) {
    const auto build = group.guilty_offsets_by_build.find(frame->build_id);
    if (build != group.guilty_offsets_by_build.end() && !build->second.contains(frame->offset))
      return std::nullopt;
  }

  auto entry = group.programs.find(ProgramOf(record.finding));
  if (entry == group.programs.end()) {  // It was renamed.
    entry = std::ranges::max_element(group.programs, {}, [](const auto& program) {
      return std::pair(program.second.Capacity(), program.first);
    });
  }
  ProgramSites& program = entry->second;
  program.claimed_by_another_site |= !has_site;
  if (++program.claimed > program.Capacity() && program.claimed_by_another_site)
    return std::nullopt;
  return has_site ? same_site->second : group.largest_overrun_limit;
}

bool Baseline::HasFindingInKernel(const std::string& name) const {
  return kernels_.contains(StableName(name));
}

}  // namespace cudaguard
