// Narrows thousands of suppression rules down to the few that are worth trying.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "report/finding.h"
#include "report/suppressions.h"

namespace cudaguard {

// Each rule is filed under four letters that any match must contain, and that few other rules have.
class RuleIndex {
 public:
  explicit RuleIndex(std::span<const Rule> rules);

  // The positions of all rules that match, and of some that do not.
  std::vector<size_t> CandidatesFor(const Finding& finding) const;
  std::vector<size_t> CandidatesFor(const Stack& stack) const;

 private:
  std::vector<size_t> CandidatesIn(absl::string_view text) const;

  absl::flat_hash_map<uint32_t, std::vector<size_t>> rules_by_letters_;
  std::vector<size_t> unfiled_;
};

}  // namespace cudaguard
