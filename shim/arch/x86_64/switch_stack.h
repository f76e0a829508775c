#pragma once

// Calls `function(argument)` with the stack pointer at `top`, which is aligned to 16 bytes.
extern "C" void cudaguard_call_on_stack(void* argument, void (*function)(void*), void* top);
