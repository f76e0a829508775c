#pragma once

#include <string>

namespace cudaguard::blas {

// Whether the binary at `path` has cuBLAS linked into it. Reads the file.
bool ContainsCublas(const std::string& path);

// Counts a gap in the coverage for each loaded module that has cuBLAS linked into it, since such
// calls never reach our hooks. Reads files, so call it once, before the summary.
void CountStaticCublas();

}  // namespace cudaguard::blas
