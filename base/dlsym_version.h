#pragma once

namespace cudaguard {

// The version of dlsym that every x86-64 glibc has: in libdl before 2.34, and in libc since.
inline constexpr char kDlsymVersion[] = "GLIBC_2.2.5";

}  // namespace cudaguard
