#include "cli/triage/rendering.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "report/json_records.h"
#include "report/text.h"

namespace cudaguard::triage {
namespace {

using Json = nlohmann::ordered_json;

Json ToJson(const Overrun& overrun) {
  Json allocations = Json::array();
  for (const AllocationInfo& allocation : overrun.allocations) {
    Json stack = Json::array();
    for (const Frame& frame : allocation.stack) {
      stack.push_back({{"function", frame.function},
                       {"file", frame.file},
                       {"line", frame.line},
                       {"module", frame.module},
                       {"offset", frame.offset}});
    }
    allocations.push_back({{"size", allocation.size}, {"stack", stack}});
  }
  return {{"side", overrun.before_start ? "start" : "end"},
          {"more_than", overrun.more_than},
          {"at_most", overrun.at_most},
          {"pad", overrun.pad},
          {"allocations", allocations}};
}

}  // namespace

std::string RenderText(const Conclusion& conclusion, bool color) {
  const auto& [evidence, verdict, device, reproducer_path] = conclusion;
  std::string text =
      verdict.finding != nullptr ? RenderFinding(verdict.finding->finding, color) : "";
  text += "experiments:\n";
  int number = 0;
  for (const Experiment& experiment : evidence.experiments) {
    absl::StrAppendFormat(&text, "  %2d  %-44s %6.1f s  %s\n", ++number,
                          Printable(experiment.trial.Label()), experiment.seconds,
                          Printable(experiment.Outcome()));
  }
  for (const std::string& gap : DescribeGaps(evidence.experiments.front().report.summary.coverage))
    text += "coverage: " + Printable(gap) + "\n";
  text += "device: " + Printable(device) + "\n";
  for (const auto* list : {&evidence.health.defects, &evidence.health.facts}) {
    for (const std::string& line : *list) text += "  " + Printable(line) + "\n";
  }
  if (!reproducer_path.empty()) text += "reproducer: " + Printable(reproducer_path) + "\n";
  absl::StrAppendFormat(&text, "verdict: %s: %s\nnext step: %s\n", NameOf(verdict.answer),
                        Printable(verdict.message), Printable(verdict.next_step));
  return text;
}

std::string RenderJsonLines(const Conclusion& conclusion) {
  const auto& [evidence, verdict, device, reproducer_path] = conclusion;
  Json record = {{"schema", kSchemaVersion},          {"record", "verdict"},
                 {"verdict", NameOf(verdict.answer)}, {"cause", verdict.cause},
                 {"message", verdict.message},        {"next_step", verdict.next_step}};
  if (verdict.overrun) {
    if (!verdict.overrun->operand.empty()) record["operand"] = verdict.overrun->operand;
    record["overrun"] = ToJson(*verdict.overrun);
  }
  if (!reproducer_path.empty()) record["reproducer"] = reproducer_path;
  for (const Experiment& experiment : evidence.experiments) {
    record["experiments"].push_back({{"settings", experiment.trial.Label()},
                                     {"outcome", experiment.Outcome()},
                                     {"seconds", experiment.seconds}});
  }
  const CoverageCounts& coverage = evidence.experiments.front().report.summary.coverage;
  record["coverage"] = {{"launches_exact", coverage.launches_exact},
                        {"launches_partial", coverage.launches_partial},
                        {"launches_guarded", coverage.launches_guarded},
                        {"launches_unchecked", coverage.launches_unchecked}};
  record["device"] = {{"description", device},
                      {"defects", evidence.health.defects},
                      {"facts", evidence.health.facts}};
  return (verdict.finding != nullptr ? ToJsonLine(*verdict.finding) : "") +
         record.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace cudaguard::triage
