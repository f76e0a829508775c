// Chooses each run of the program from the results of those before it.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "cli/triage/evidence.h"

namespace cudaguard::triage {

// Ends as soon as more runs would not change the verdict.
std::vector<Experiment> Investigate(absl::FunctionRef<Experiment(const Trial&)> run);

}  // namespace cudaguard::triage
