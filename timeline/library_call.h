// Tells the timeline which library call the launches of this thread belong to.
#pragma once

#include <memory>
#include <utility>

#include "report/finding.h"
#include "shadow/use.h"

namespace cudaguard {

// It outlives the call, so its texts need static storage.
struct LibraryCall {
  const char* api = "";      // "cublasSgemm"
  const char* library = "";  // "cuBLAS 13.1.0"
  StackId stack = kNoStack;
  Uses uses;  // Its operands.
  // Every operand was found inside a live allocation, so a fault is the library's.
  bool operands_valid = false;
  bool touches_only_uses = false;  // But for its own workspace.

  virtual ~LibraryCall() = default;
  // Adds the call's arguments and operands to a fault's finding.
  virtual void Describe(Finding& finding) const = 0;
};

// Not to be nested.
class LibraryCallScope {
 public:
  explicit LibraryCallScope(std::shared_ptr<const LibraryCall> call) : call_(std::move(call)) {
    current_ = this;
  }
  ~LibraryCallScope() { current_ = nullptr; }
  LibraryCallScope(const LibraryCallScope&) = delete;
  LibraryCallScope& operator=(const LibraryCallScope&) = delete;

  // Null outside a scope.
  static std::shared_ptr<const LibraryCall> Current() {
    return current_ != nullptr ? current_->call_ : nullptr;
  }

 private:
  static inline thread_local const LibraryCallScope* current_ = nullptr;
  const std::shared_ptr<const LibraryCall> call_;
};

}  // namespace cudaguard
