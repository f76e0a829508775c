#pragma once

namespace cudaguard::instrument::sass {

// What to patch a kernel as if it lacked, as a test cannot bring that about.
struct Shortage {
  bool of_predicates = false, of_registers = false;
};

}  // namespace cudaguard::instrument::sass
