// The findings that the user has accepted, by a suppression rule or in a baseline.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/options.h"
#include "report/baseline.h"
#include "report/records.h"
#include "report/rule_index.h"
#include "report/suppressions.h"

namespace cudaguard {

enum class Acceptance : uint8_t { kNew, kSuppressed, kBaselined };

struct Ruling {
  Acceptance acceptance = Acceptance::kNew;
  // At a site that the baseline holds, the largest overrun that it accepts.
  std::optional<uint64_t> overrun_limit;
};

// Only has_pad_rules and MayAcceptInKernel are thread-safe.
class KnownFindings {
 public:
  // Reads the files that `options` names. Throws InputError.
  explicit KnownFindings(const Options& options);

  // Ask once per site.
  Ruling Judge(const FindingRecord& record);

  bool MayAcceptInKernel(const std::string& name) const;

  bool has_pad_rules() const { return has_pad_rules_; }
  uint64_t PaddingFor(const Stack& allocation_stack);

  std::vector<Rule> UnusedRules() const;

 private:
  KnownFindings(const std::vector<Rule>& written, const std::vector<FindingRecord>& baselined);

  const std::vector<Rule> rules_;
  const RuleIndex index_{rules_};
  const bool has_pad_rules_;
  std::vector<bool> used_;
  Baseline baseline_;
};

}  // namespace cudaguard
