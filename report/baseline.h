// The findings of an earlier report, and whether a new one is among them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "report/records.h"

namespace cudaguard {

// Each finding in the file, with its final count and overrun. Throws InputError.
std::vector<FindingRecord> ReadBaseline(const std::string& path);

// The most bytes by which the finding is known to reach past either end of its allocation.
uint64_t FurthestOverrun(const FindingRecord& record);

class Baseline {
 public:
  explicit Baseline(const std::vector<FindingRecord>& records);

  // If the finding is a known one, the largest overrun that is accepted at its site. Ask once per
  // site: a fingerprint stands for only as many sites as one version of the program had, so a
  // second bug beside a known one is still new. Not thread-safe.
  std::optional<uint64_t> Claim(const FindingRecord& record);

  // Thread-safe.
  bool HasFindingInKernel(const std::string& name) const;

 private:
  using Names = absl::flat_hash_set<std::string>;

  // One program's findings with one fingerprint.
  struct ProgramSites {
    absl::flat_hash_map<std::string, Names> sites_by_version;
    Names source_lines;
    size_t claimed = 0;
    bool claimed_by_another_site = false;  // By one that the baseline lacks, as after an edit.

    size_t Capacity() const;
  };

  // The findings with one fingerprint.
  struct Group {
    absl::flat_hash_map<std::string, uint64_t> overrun_limit_by_site;
    uint64_t largest_overrun_limit = 0;
    absl::flat_hash_map<std::string, absl::flat_hash_set<uint64_t>> guilty_offsets_by_build;
    absl::flat_hash_map<std::string, ProgramSites> programs;
  };

  absl::flat_hash_map<std::string, Group> groups_;
  Names kernels_;
};

}  // namespace cudaguard
