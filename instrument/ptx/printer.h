// Turns the parts of a module back into PTX.
#pragma once

#include <string>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

std::string Print(const Function& function, const Operand& operand);
void Print(const Function& function, const Statement& statement, std::string& out);

void Print(const Function& function, std::string& out);
// Without debug information.
std::string Print(const Module& module);

}  // namespace cudaguard::instrument
