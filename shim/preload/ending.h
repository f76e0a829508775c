#pragma once

namespace cudaguard::preload {

// Returns the status that the next program must not improve on.
int FinishBeforeExec();

}  // namespace cudaguard::preload
