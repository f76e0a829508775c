// The text files that users hand us: reports, baselines and suppressions.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "absl/strings/string_view.h"

namespace cudaguard {

// Something the user gave us is wrong. `what()` is the line to print before exiting with status 2.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  InputError(absl::string_view path, size_t line, absl::string_view cause);
};

// Throws InputError if the file cannot be read or holds more than `limit` bytes.
std::string ReadFile(const std::string& path, uint64_t limit);

// The same without a byte order mark, and in UTF-8 if it was UTF-16.
std::string ReadTextFile(const std::string& path, uint64_t limit);

// Whether both paths lead to one regular file.
bool IsSameFile(const std::string& a, const std::string& b);

}  // namespace cudaguard
