// The user's settings, from CUDAGUARD_OPTIONS.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard {

struct ByteSize {
  uint64_t bytes = 0;
};
struct Alignment {
  uint64_t bytes = 0;
};
struct Seconds {
  double count = 0;
};
struct Count {
  uint64_t value = 0;
};
struct ExitCode {
  int status = 0;
};
// May hold %p and %r, which are expanded when the file is opened.
struct Path {
  std::string pattern;
};
enum class Color { kAuto, kAlways, kNever };
enum class FailOn { kError, kWarning };
enum class AllocatorMode { kGuarded, kNative };
enum class MachineCode { kAuto, kAll, kOff };
enum class Sampling { kSampled, kAll, kOff };
enum class Stacks { kShort, kFull };
enum class GuardSide { kEnd, kStart };
enum class PoolMode { kAuto, kTrack, kSplit, kOff };

struct Options {
#define CUDAGUARD_OPTION(type, field, key, default_text, help) type field{};
#include "base/options.inc"
#undef CUDAGUARD_OPTION
};

// This process's options, parsed on first use. A bad one ends the process with status 2.
const Options& GetOptions();

inline constexpr char kOptionsVariable[] = "CUDAGUARD_OPTIONS";
inline constexpr char kOptionSeparators[] = ":,";

Options DefaultOptions();

// Both apply their input on top of `options`, and return what is wrong with it, if anything.
std::optional<std::string> ParseOptions(absl::string_view text, Options& options);
std::optional<std::string> SetOption(absl::string_view key, absl::string_view value,
                                     Options& options);

// A number of bytes such as "4096", "64K" or "1.5 GiB".
std::optional<uint64_t> ParseByteSize(absl::string_view text);

// `path` with %p as the process id, %r as the rank (0 outside a parallel job) and %% as %.
std::string ExpandPath(const Path& path);

// One row of options.inc, for help texts.
struct OptionSpec {
  std::string key;
  std::string default_text;
  std::string help;
  std::string placeholder;           // Such as "PATH"; empty if there are choices.
  std::vector<std::string> choices;  // Empty if the value is free.
  bool is_switch = false;
};
std::vector<OptionSpec> OptionTable();

}  // namespace cudaguard
