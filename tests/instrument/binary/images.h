// The files that CMakeLists.txt has nvcc build from kernels.cu.
#pragma once

#include <random>
#include <string>

#include "base/input.h"

namespace cudaguard {

inline std::string ImageFile(const std::string& name) {
  return ReadFile(IMAGE_FOLDER "/" + name, UINT32_MAX);
}

// `bytes` cut short, or with a few of its first `span` bytes changed.
inline std::string Damaged(std::string bytes, std::mt19937& random, size_t span = SIZE_MAX) {
  if (random() % 4 == 0) return bytes.substr(0, random() % bytes.size());
  for (unsigned changes = 1 + random() % 4; changes > 0; --changes) {
    bytes[random() % std::min(span, bytes.size())] = static_cast<char>(random());
  }
  return bytes;
}

}  // namespace cudaguard
