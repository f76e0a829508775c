#include "cli/triage/overrun.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "report/identity.h"
#include "report/text.h"

namespace cudaguard::triage {
namespace {

// The most that alignment adds to the padding.
uint64_t SlackOf(const Trial& trial) { return trial.Sets("align") ? 15 : 511; }

std::string OperandsAmong(const std::vector<AllocationInfo>& allocations) {
  std::vector<absl::string_view> names;
  for (const AllocationInfo& allocation : allocations) {
    absl::string_view role = allocation.role;
    if (absl::ConsumePrefix(&role, "operand ")) names.push_back(role);
  }
  return absl::StrJoin(names, " or ");
}

// With its caller, since programs often allocate through a helper.
std::string PlacesOf(const AllocationInfo& allocation) {
  std::vector<std::string> places;
  const Frame* own = ProgramFrame(allocation.stack);
  const Frame* end = allocation.stack.data() + allocation.stack.size();
  for (const Frame* frame = own; frame != end && places.size() < 2; ++frame) {
    if (frame == own || !frame->file.empty()) places.push_back(PlaceOf(*frame));
    if (frame->function == "main") break;
  }
  return absl::StrJoin(places, " from ");
}

}  // namespace

std::optional<Overrun> FindOverrun(const std::vector<Experiment>& experiments) {
  std::optional<Overrun> overrun;
  for (const Experiment& experiment : experiments) {
    const Trial& trial = experiment.trial;
    if (trial.pad == 0) continue;
    if (!experiment.Survived()) {
      if (trial.purpose == Purpose::kDistance && experiment.Symptom() != nullptr) {
        overrun->more_than = std::max(overrun->more_than, trial.pad);
      }
    } else if (trial.purpose == Purpose::kPadOne) {
      overrun->allocations = trial.padded;
      overrun->operand = OperandsAmong(trial.padded);
    } else {
      if (!overrun) overrun = {.before_start = trial.Sets("guard")};
      overrun->pad = trial.pad;
      overrun->at_most = trial.pad + (overrun->before_start ? 0 : SlackOf(trial));
    }
  }
  return overrun;
}

std::string Describe(const Overrun& overrun) {
  std::string what = "one or more allocations";
  if (!overrun.allocations.empty()) {
    const AllocationInfo& first = overrun.allocations.front();
    what = overrun.allocations.size() == 1
               ? absl::StrFormat("the %d-byte allocation", first.size)
               : absl::StrFormat("one of the %d allocations", overrun.allocations.size());
    if (!overrun.operand.empty()) what += " of " + overrun.operand;
    what += " made at " + PlacesOf(first);
  }
  return absl::StrFormat("between %d and %d bytes %s of %s", overrun.more_than + 1, overrun.at_most,
                         overrun.before_start ? "before the start" : "past the end", what);
}

}  // namespace cudaguard::triage
