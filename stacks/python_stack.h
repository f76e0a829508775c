// Reads the calling thread's Python frames straight from the interpreter's memory.
//
// It neither takes the GIL nor touches a reference count: a thread's frames cannot change while it
// is inside our hook. Thread-safe.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "stacks/module_map.h"

namespace cudaguard {

struct PythonFrame {
  const std::string* function;  // Both stay valid for good, and equal texts share an address.
  const std::string* file;
  int32_t line;
  // Whether native code called it, so that it is the outermost frame of one run of the evaluator.
  int32_t called_natively;
};

// Differs between different Python stacks, and once another module is unloaded. Copies nothing.
uint64_t HashPythonStack(ModuleCounts modules);

// Innermost first.
std::vector<PythonFrame> CopyPythonStack();

}  // namespace cudaguard
