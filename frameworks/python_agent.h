// Runs cudaguard_agent/, the part of us that must be Python, in the program's interpreter.
#pragma once

namespace cudaguard {

// Arranges for it to be imported: before the next bytecode, unless a worker thread of Python 3.11
// or older is calling. Takes no GIL, and does nothing in a process without an interpreter.
void StartPythonAgent();

}  // namespace cudaguard
