// Weighs the evidence. Pure.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/triage/evidence.h"
#include "cli/triage/overrun.h"

namespace cudaguard::triage {

enum class Answer : uint8_t { kProgram, kLibrary, kHardwareOrDriver, kNoFaultFound, kInconclusive };

// Its name in the JSON record.
const char* NameOf(Answer answer);

struct Verdict {
  Answer answer = Answer::kInconclusive;
  std::string cause;  // Stable, such as "device-assert"; docs/triage.md lists them.
  std::string message;
  std::string next_step;
  const FindingRecord* finding = nullptr;  // The one it rests on, within the evidence.
  std::optional<Overrun> overrun;
  // The self-test could change it.
  bool doubts_device = false;
};

// Why there can be no verdict on this program, or "" if there can.
std::string Obstacle(const Experiment& ordinary);

// There must be no Obstacle.
Verdict Decide(const Evidence& evidence);

}  // namespace cudaguard::triage
