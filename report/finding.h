// What the checks find, as plain data. It mirrors the JSON record, so a finding read back from a
// file renders as it did in the run.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/frame.h"
#include "base/launch_shape.h"

namespace cudaguard {

enum class Kind : uint8_t {
  kOutOfBoundsRead,
  kOutOfBoundsWrite,
  kUseAfterFree,
  kDoubleFree,
  kInvalidFree,
  kSharedOutOfBounds,
  kLocalOutOfBounds,
  kMisaligned,
  kWildPointer,
  kInvalidArgument,
  kDeviceFault,
  kLeak,
  kSharedRace,
  kBarrierMisuse,
  kUninitializedRead,
  kStreamRace,
  kDeviceAssert,
};
enum class Severity : uint8_t { kError, kWarning };
enum class Blame : uint8_t { kProgram, kLibrary, kUnknown };

// The names that users match on, in the order of each type's values.
inline constexpr std::array kKindNames = {
    "out-of-bounds-read", "out-of-bounds-write",  "use-after-free",      "double-free",
    "invalid-free",       "shared-out-of-bounds", "local-out-of-bounds", "misaligned",
    "wild-pointer",       "invalid-argument",     "device-fault",        "leak",
    "shared-race",        "barrier-misuse",       "uninitialized-read",  "stream-race",
    "device-assert"};
inline constexpr std::array kSeverityNames = {"error", "warning"};
inline constexpr std::array kBlameNames = {"program", "library", "unknown"};
constexpr const char* NameOf(Kind kind) { return kKindNames[static_cast<size_t>(kind)]; }
constexpr const char* NameOf(Severity severity) {
  return kSeverityNames[static_cast<size_t>(severity)];
}
constexpr const char* NameOf(Blame blame) { return kBlameNames[static_cast<size_t>(blame)]; }

struct KernelInfo {
  std::string name;  // Demangled.
  std::string file;
  int line = 0;
  std::optional<Dim3> block;
  std::optional<Dim3> thread;
  Stack device_stack;  // The access and the device functions around it, innermost first.
};

struct AccessInfo {
  uint64_t address = 0;
  uint64_t size = 0;
  int64_t offset = 0;  // From the start of the allocation or array.
};

struct AllocationInfo {
  uint64_t address = 0;
  uint64_t size = 0;
  std::string api;
  uint32_t thread = 0;
  Stack stack;
  Stack free_stack;
  bool freed = false;
  std::string role;  // How it is involved, such as "argument 2".
};

// A column-major operand, for drawing it.
struct MatrixInfo {
  uint64_t rows = 0, columns = 0, leading_dimension = 0, element_size = 0;
};

struct LaunchInfo {
  std::string kernel;
  Dim3 grid{};
  Dim3 block{};
  uint64_t stream = 0;
  std::string api;  // The launch call, or the library call around it.
  Stack stack;
  bool candidate = false;  // It may be the launch at fault.
};

// What is known of a device fault, for `triage` to weigh.
struct FaultInfo {
  std::string error;            // The driver's name for it.
  uint64_t candidates = 0;      // The call sites whose launches may be at fault.
  bool exact = false;           // The launch had inline checks.
  bool recursive = false;       // Known only with inline checks.
  uint64_t clean_launches = 0;  // Earlier ones of this kernel with the same arguments.
  std::string reproducer;       // A CUDA program that makes the same library call.
};

// One labelled row of the text report, such as {"needs", "(159 * 1024 + 768) * 4 = 654336 bytes"}.
struct Detail {
  std::string label;
  std::string text;
};

// A further stack, such as {"captured into the graph at", ...}.
struct RelatedStack {
  std::string label;
  Stack stack;
};

// What a race was with.
struct OtherSide {
  std::string api;
  std::optional<KernelInfo> kernel;
  Stack stack;
};

struct Finding {
  Kind kind = Kind::kDeviceFault;
  Severity severity = Severity::kError;
  Blame blame = Blame::kProgram;
  std::string message;
  Stack stack;
  uint32_t thread = 0;  // 0 when unknown.
  std::string api;
  std::string operand;
  std::optional<KernelInfo> kernel;
  std::optional<OtherSide> other;
  std::optional<AccessInfo> access;
  std::optional<AllocationInfo> allocation;
  std::optional<MatrixInfo> matrix;
  std::optional<FaultInfo> fault;
  std::vector<Detail> details;
  std::vector<RelatedStack> related_stacks;
  std::vector<AllocationInfo> arguments;  // The allocations among a faulting launch's arguments.
  std::vector<LaunchInfo> launches;       // The last few, oldest first.
  std::vector<std::string> hints;         // Guesses and advice, kept apart from the facts.
};

}  // namespace cudaguard
