// The findings that the user has accepted, by a suppression rule or in a baseline.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/options.h"
#include "report/records.h"
#include "report/suppressions.h"

namespace cudaguard {

enum class Acceptance : uint8_t { kNew, kSuppressed, kBaselined };

// Not thread-safe.
class KnownFindings {
 public:
  // Reads the files that `options` names. Throws InputError.
  explicit KnownFindings(const Options& options);

  // Ask once per site. A baseline accepts only as many sites with one fingerprint as it holds, so a
  // second bug beside a known one is still new.
  Acceptance Judge(const FindingRecord& record);

  bool has_pad_rules() const { return has_pad_rules_; }
  uint64_t PaddingFor(const Stack& allocation_stack);

  std::vector<Rule> UnusedRules() const;

 private:
  // The baseline's findings with one fingerprint.
  struct Baselined {
    std::set<std::string> sites;
    std::map<std::string, std::set<uint64_t>> offsets_by_build;  // Of the guilty frames.
    size_t accepted = 0;

    bool Accepts(const FindingRecord& record);
  };

  void ReadBaseline(const std::string& path);

  std::vector<Rule> rules_;
  std::vector<bool> used_;
  std::map<std::string, Baselined> baseline_;
  bool has_pad_rules_ = false;
};

}  // namespace cudaguard
