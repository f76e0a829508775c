// The user's settings, from CUDAGUARD_OPTIONS.
#pragma once

#include <cstdint>
#include <string>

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
enum class GuardSide { kEnd, kStart };
enum class PoolMode { kAuto, kTrack, kSplit, kOff };

struct Options {
#define CUDAGUARD_OPTION(type, field, key, default_text, help) type field{};
#include "base/options.inc"
#undef CUDAGUARD_OPTION
};

// This process's options, parsed on first use. A bad one ends the process with status 2.
const Options& GetOptions();

}  // namespace cudaguard
