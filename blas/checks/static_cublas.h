#pragma once

namespace cudaguard::blas {

// Counts a gap in the coverage for each loaded module that has cuBLAS linked into it, since such
// calls never reach our hooks. Reads files, so call it once, before the summary.
void CountStaticCublas();

}  // namespace cudaguard::blas
