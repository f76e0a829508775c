// Finds the PTX that stands for what the driver would run from an image.
//
// PTX for any other architecture may hold other __CUDA_ARCH__ branches, so it is never used.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "instrument/binary/image.h"

namespace cudaguard::instrument {

struct Gpu {
  uint32_t sm = 0;
  bool ignores_machine_code = false;  // CUDA_FORCE_PTX_JIT
};

// One translation unit.
struct SourcePart {
  std::string ptx;    // Empty if it has none that fits.
  std::string cubin;  // In that case, its relocatable machine code, or an archive.
  // For ptxas: the architecture, and what shaped the original code.
  std::vector<std::string> options;
  bool unoptimised = false;  // The original is; rewritten code never is.
};

struct Sources {
  std::vector<SourcePart> parts;
  bool relocatable = false;  // The parts have to be linked.
  std::string original;      // The cubin that the driver would run; empty if it would compile PTX.
};

// The alternative that the driver would take; null if none runs on `gpu`.
const Code* PickCode(const Alternatives& alternatives, const Gpu& gpu);

// A test on headers alone: if false, FindSources would find nothing.
bool MayHaveSources(const Image& image, const Gpu& gpu);

// Nullopt if no part has PTX that fits, or the image is damaged.
std::optional<Sources> FindSources(const Image& image, const Gpu& gpu);

// Of the options that ptxas was given, those to repeat for the same results from rewritten code.
std::vector<std::string> OptionsToRepeat(absl::string_view original);

}  // namespace cudaguard::instrument
