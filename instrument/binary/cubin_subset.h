// Writes the cubin that ptxas would have made of only some of a module's kernels.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "instrument/binary/cubin.h"

namespace cudaguard::instrument {

// By section index: the index of the kernel's code that the section is or belongs to, and 0 for one
// of the whole module. Nullopt if the cubin has anything that KeepKernels could not carry over.
std::optional<std::vector<uint32_t>> SectionOwners(const Cubin& cubin);

// `kernels` are the indices of their code. Of the variables in global memory, only the compiler's
// constants are kept. Nullopt if the cubin is damaged.
std::optional<std::string> KeepKernels(const Cubin& cubin, const std::vector<uint32_t>& owners,
                                       const absl::flat_hash_set<uint32_t>& kernels);

}  // namespace cudaguard::instrument
