// The text of kernels that were compiled from a string, and so are in no file. Thread-safe.
#pragma once

#include <string>

namespace cudaguard {

// `name` is the file name that the kernel's line information gives, without a folder.
void KeepKernelSource(const char* name, const char* text);

// Replaces `file` by the name it was kept under, and returns that line; else returns "".
std::string KeptSourceLine(std::string& file, int line);

}  // namespace cudaguard
