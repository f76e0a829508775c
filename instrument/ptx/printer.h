// Turns the parts of a module back into PTX.
#pragma once

#include <string>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

std::string Print(const Function& function, const Operand& operand);
void Print(const Function& function, const Statement& statement, std::string& out);

// From the linkage to the last directive: a semicolon or a body must follow.
void PrintHead(const Function& function, std::string& out);
// The registers and variables of the body.
void PrintDeclarations(const Function& function, std::string& out);
void Print(const Function& function, std::string& out);

// The version, target and address size.
void PrintHeader(const Module& module, std::string& out);

}  // namespace cudaguard::instrument
