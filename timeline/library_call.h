// Tells the flight recorder which library call the launches of this thread belong to.
#pragma once

#include <array>
#include <cstdint>

#include "report/finding.h"
#include "stacks/stack_depot.h"

namespace cudaguard {

// Copied into the recorder, so every pointer must stay valid for good.
struct LibraryCall {
  const char* api = "";      // "cublasSgemm"
  const char* library = "";  // "cuBLAS 13.1.0"
  StackId stack = kNoStack;
  // Every operand was found inside a live allocation, so a fault is the library's.
  bool operands_valid = false;
  // Adds the call's arguments and operands to a fault's finding.
  void (*describe)(const LibraryCall& call, Finding& finding) = nullptr;
  const void* routine = nullptr;  // For `describe`, like `arguments`, which it alone can read.
  std::array<uint64_t, 32> arguments{};
};

// In nested scopes the outermost call counts.
class LibraryCallScope {
 public:
  explicit LibraryCallScope(const LibraryCall& call) : outermost_(current_ == nullptr) {
    if (outermost_) current_ = &call;
  }
  ~LibraryCallScope() {
    if (outermost_) current_ = nullptr;
  }
  LibraryCallScope(const LibraryCallScope&) = delete;
  LibraryCallScope& operator=(const LibraryCallScope&) = delete;

  static const LibraryCall* Current() { return current_; }

 private:
  static inline thread_local const LibraryCall* current_ = nullptr;
  bool outermost_;
};

}  // namespace cudaguard
