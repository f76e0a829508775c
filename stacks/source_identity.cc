#include "stacks/source_identity.h"

#include "absl/strings/str_cat.h"

namespace cudaguard {

std::string SourceIdentity(StackId id) {
  std::string identity;
  for (const Frame& frame : Symbolize(id).stack) {
    if (frame.line != 0) {
      absl::StrAppend(&identity, frame.file, ":", frame.line, "\n");
    } else {
      absl::StrAppend(&identity, frame.module, "+", frame.offset, "\n");
    }
  }
  return identity;
}

}  // namespace cudaguard
