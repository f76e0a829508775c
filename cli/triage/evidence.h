// What triage has observed, as plain data.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/settings_list.h"
#include "report/records.h"

namespace cudaguard::triage {

enum class Purpose : uint8_t {
  kOrdinary,
  kStricter,
  kNative,  // Without cudaguard.
  kRepeat,
  // The rest look for what a repeatable fault overruns.
  kOtherSide,
  kPadAll,
  kPadOne,
  kDistance,
};

// One way to run the program.
struct Trial {
  Purpose purpose = Purpose::kOrdinary;
  std::vector<Setting> settings;
  uint64_t pad = 0;
  // If any, only these are padded. They were all allocated at `padded_at`.
  std::vector<AllocationInfo> padded;
  Frame padded_at;

  bool Sets(const std::string& key) const;
  // Such as "align=16, pad=64".
  std::string Label() const;
};

struct Experiment {
  enum class End : uint8_t { kFinished, kTimedOut, kSkipped };

  Trial trial;
  End end = End::kFinished;
  int status = 0;
  double seconds = 0;
  bool lacked_input = false;  // It read from stdin, and we had nothing to give it.
  std::string last_words;     // The last line of its output, if it failed.
  MergedReport report;

  // The first finding that shows a bug of the program's, and where it is. Null if none does.
  const FindingRecord* Bug(Severity severity = Severity::kError) const;
  // The first fault, or other finding, that does not settle whose doing it is.
  const FindingRecord* Symptom() const;
  bool Faulted() const;
  bool FailedAssert() const;
  // It ran to its end without a fault, or anything else that would have hidden one.
  bool Survived() const;
  // Such as "out-of-bounds-read in main at app.cu:12" or "clean".
  std::string Outcome() const;
};

// What the card says of itself.
struct Health {
  std::vector<std::string> defects;  // Each is reason enough to suspect it.
  std::vector<std::string> facts;
};

enum class Selftest : uint8_t { kNotRun, kUnavailable, kPassed, kFailed };

struct Evidence {
  std::vector<Experiment> experiments;  // The ordinary run comes first.
  Health health;
  Selftest selftest = Selftest::kNotRun;
};

// The experiments with a symptom, in order.
std::vector<const Experiment*> WithSymptom(const std::vector<Experiment>& experiments);

// Whether `finding` is a fault for which the driver gave this error.
bool IsFault(const Finding& finding, const char* error);

// Whether the first symptom came back at the same launch in at least two runs, and in each that
// was meant to repeat it.
bool IsRepeatable(const std::vector<Experiment>& experiments);

}  // namespace cudaguard::triage
