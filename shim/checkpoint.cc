// What a test runner calls between tests; python/cudaguard/findings.py is the other side.
#include <string>

#include "absl/strings/str_cat.h"
#include "calls/synchronization.h"
#include "report/reporter.h"
#include "shim/lifecycle.h"

namespace cudaguard {

// Waits for the GPU, and returns a line "SITE COUNT" for each site found so far. The text lasts
// until the thread's next call.
extern "C" const char* cudaguard_checkpoint() {
  Checkpoint();
  thread_local std::string text;
  text.clear();
  for (const SiteCount& site : SitesSoFar())
    absl::StrAppend(&text, site.site, " ", site.count, "\n");
  return text.c_str();
}

extern "C" int cudaguard_has_faulted() { return HasFaulted() ? 1 : 0; }

}  // namespace cudaguard
