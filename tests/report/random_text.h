#pragma once

#include <random>
#include <string>

#include "absl/strings/string_view.h"

namespace cudaguard {

// Up to `longest` characters from `alphabet`.
inline std::string RandomText(std::mt19937& random, absl::string_view alphabet, size_t longest) {
  std::string text(random() % (longest + 1), ' ');
  for (char& c : text) c = alphabet[random() % alphabet.size()];
  return text;
}

}  // namespace cudaguard
