// Runs cudaguard_agent/, the part of us that must be Python, in the program's interpreter.
#pragma once

namespace cudaguard {

// Has the main thread import it before its next bytecode. Takes no GIL, and does nothing in a
// process without an interpreter.
void StartPythonAgent();

}  // namespace cudaguard
