#include "cli/triage/plan.h"

#include <algorithm>
#include <bit>

namespace cudaguard::triage {
namespace {

// A whole granule, so that the room on the allocation's other side stays as it was.
constexpr uint64_t kWidePad = uint64_t{2} << 20;
constexpr uint64_t kWidestPad = uint64_t{64} << 20;
constexpr uint64_t kNarrowestPad = 16;
constexpr size_t kMostSuspects = 8;

const Setting& Tight() {
  static const Setting setting{"align", "16"};
  return setting;
}

Trial With(Trial trial, Purpose purpose, const std::vector<Setting>& settings = {}) {
  trial.purpose = purpose;
  for (const Setting& setting : settings) {
    if (!trial.Sets(setting.key)) trial.settings.push_back(setting);
  }
  return trial;
}

bool SamePlace(const Frame& one, const Frame& other) {
  return one.module == other.module && one.offset == other.offset && one.file == other.file &&
         (one.line == other.line || !one.module.empty());
}

// One trial for each place that allocated some of `arguments`. Padding goes by call stack, so the
// place is the innermost frame that the fewest of the others share.
std::vector<Trial> OnePerPlace(const Trial& base, const std::vector<AllocationInfo>& arguments) {
  std::vector<Trial> trials;
  const auto passing_through = [&](const Frame& place) {
    std::vector<AllocationInfo> found = arguments;
    std::erase_if(found, [&](const AllocationInfo& allocation) {
      return std::ranges::none_of(allocation.stack,
                                  [&](const Frame& f) { return SamePlace(f, place); });
    });
    return found;
  };
  for (const AllocationInfo& allocation : arguments) {
    if (allocation.stack.empty() || allocation.freed || trials.size() == kMostSuspects) continue;
    const Frame& place = *std::ranges::min_element(
        allocation.stack, {}, [&](const Frame& frame) { return passing_through(frame).size(); });
    if (std::ranges::any_of(trials, [&](const Trial& t) { return SamePlace(t.padded_at, place); }))
      continue;
    Trial& trial = trials.emplace_back(With(base, Purpose::kPadOne));
    trial.padded = passing_through(place);
    trial.padded_at = place;
  }
  return trials;
}

class Investigation {
 public:
  explicit Investigation(absl::FunctionRef<Experiment(const Trial&)> run) : run_(run) {}

  std::vector<Experiment> Run() && {
    const Experiment ordinary = Try({});
    if (ordinary.Symptom() != nullptr) {
      Pursue(ordinary.trial);
    } else if (ordinary.Survived() && !(ordinary.lacked_input && ordinary.status != 0)) {
      LookHarder();
    }
    return std::move(experiments_);
  }

 private:
  Experiment Try(const Trial& trial) {
    if (settled_) return {.trial = trial, .end = Experiment::End::kSkipped};
    const Experiment& experiment = experiments_.emplace_back(run_(trial));
    settled_ = experiment.Bug() != nullptr || experiment.FailedAssert();
    return experiment;
  }

  void LookHarder() {
    const std::vector<Setting> passes[] = {
        {Tight(), {"machine_code", "all"}},
        {{"guard", "start"}},
        {{"pools", "split"}},
        {{"sync_launches", "1"}},
        {{"races", "all"}, {"uninitialized", "all"}, {"poison", "1"}}};
    for (const std::vector<Setting>& settings : passes) {
      const Trial trial{Purpose::kStricter, settings};
      if (Try(trial).Symptom() != nullptr) return Pursue(trial);
    }
    Try({Purpose::kNative});
  }

  // `trial` gave a symptom.
  void Pursue(const Trial& trial) {
    const Trial repeat = With(trial, Purpose::kRepeat, {{"sync_launches", "1"}});
    const Experiment first = Try(repeat), second = Try(repeat);
    if (first.Symptom() == nullptr && second.Symptom() == nullptr) {
      // Waiting for each launch may have hidden a race.
      for (int again = 0; again < 2; ++again) Try(With(trial, Purpose::kRepeat));
    }
    if (!IsRepeatable(experiments_) || first.Symptom() == nullptr) return;
    const Finding& fault = first.Symptom()->finding;
    if (IsFault(fault, "CUDA_ERROR_ILLEGAL_ADDRESS") && !fault.fault->exact) Locate(repeat, fault);
  }

  void Locate(const Trial& repeat, const Finding& fault) {
    if (PadUntilCured(repeat, fault) || repeat.Sets("guard")) return;
    // An allocation that fills its pages has a guard at its start too.
    const Trial other_side = With(repeat, Purpose::kOtherSide, {{"guard", "start"}});
    if (Try(other_side).Faulted()) PadUntilCured(other_side, fault);
  }

  bool PadUntilCured(const Trial& faulting, const Finding& fault) {
    Trial cure = With(faulting, Purpose::kPadAll);
    for (const uint64_t pad : {kWidePad, kWidestPad}) {
      cure.pad = pad;
      if (!Try(cure).Survived()) continue;
      FindAllocation(cure, fault.arguments);
      FindDistance(cure);
      return true;
    }
    return false;
  }

  void FindAllocation(const Trial& cure, const std::vector<AllocationInfo>& arguments) {
    for (const Trial& trial : OnePerPlace(cure, arguments)) {
      if (Try(trial).Survived()) return;
    }
  }

  // Bisects over powers of two.
  void FindDistance(const Trial& cure) {
    Trial trial = With(cure, Purpose::kDistance, {Tight()});
    int too_little = std::countr_zero(kNarrowestPad) - 1, enough = std::countr_zero(cure.pad);
    while (enough - too_little > 1) {
      const int middle = (too_little + enough) / 2;
      trial.pad = uint64_t{1} << middle;
      const Experiment experiment = Try(trial);
      if (experiment.Survived()) {
        enough = middle;
      } else if (experiment.Symptom() != nullptr) {
        too_little = middle;
      } else {
        return;
      }
    }
  }

  absl::FunctionRef<Experiment(const Trial&)> run_;
  std::vector<Experiment> experiments_;
  bool settled_ = false;
};

}  // namespace

std::vector<Experiment> Investigate(absl::FunctionRef<Experiment(const Trial&)> run) {
  return Investigation(run).Run();
}

}  // namespace cudaguard::triage
