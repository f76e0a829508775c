#include "frameworks/torch_backward.h"

#include <cstring>
#include <optional>
#include <utility>

#include "base/survive.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

// The starts of CPython's PyMethodDef and PyMethodDescrObject.
struct MethodDefinition {
  const char* name;
  void* (*function)(void* self, void* arguments, void* keywords);
  int flags;
};
struct MethodDescriptor {
  void *header[2], *type, *name, *qualified_name;
  MethodDefinition* definition;
};
constexpr int kTakesTupleAndKeywords = 3;

decltype(MethodDefinition::function) run_backward = nullptr;

void* RunBackward(void* self, void* arguments, void* keywords) {
  std::optional<BackwardScope> scope;
  Survives([&] { scope.emplace(); });
  return run_backward(self, arguments, keywords);
}

}  // namespace

bool FollowBackwardCalls(void* method_descriptor) {
  MethodDefinition& method = *static_cast<MethodDescriptor*>(method_descriptor)->definition;
  if (std::strcmp(method.name, "run_backward") != 0 || method.flags != kTakesTupleAndKeywords)
    return false;
  if (method.function != RunBackward) run_backward = std::exchange(method.function, RunBackward);
  return true;
}

}  // namespace cudaguard
