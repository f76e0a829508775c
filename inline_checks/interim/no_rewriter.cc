#include "instrument/rewriter.h"

namespace cudaguard::instrument {

RewrittenModule Rewrite(absl::string_view, const RewriteOptions&) {
  return {.error = "this build has no rewriter"};
}

}  // namespace cudaguard::instrument
