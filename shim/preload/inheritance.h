// What a program hands to the next one, through an environment that the next one never sees: the
// checker itself, if the environment was cleaned, and a failure that exec would lose.
#pragma once

#include <cstddef>

namespace cudaguard::preload {

// The CUDAGUARD_ variables that came that way, as NAME=VALUE, then null.
const char* const* HiddenEnvironment();

// The status that the program before this one, in this process, would have failed with; or 0.
int InheritedFailure();

// How much `room` the function below needs.
size_t BytesForNextEnvironment(char* const* wanted);
// Allocates nothing, since a child of vfork calls it. `room` is aligned for pointers.
char* const* NextEnvironment(char* const* wanted, int failure, void* room);

}  // namespace cudaguard::preload
