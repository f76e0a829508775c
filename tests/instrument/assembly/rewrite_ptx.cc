// Usage: rewrite_ptx [--compile-only] [KERNEL=REGISTERS...]
// Prints the PTX on standard input with checks added. Fails if a kernel is left without.
#include <iostream>
#include <iterator>
#include <map>

#include "instrument/rewriter.h"

int main(int argc, char** argv) {
  cudaguard::instrument::RewriteOptions options;
  std::map<std::string, uint32_t> registers;
  for (const std::string& argument : std::vector<std::string>(argv + 1, argv + argc)) {
    const size_t equals = argument.find('=');
    if (argument == "--compile-only") {
      options.relocatable = true;
    } else {
      registers[argument.substr(0, equals)] = std::stoul(argument.substr(equals + 1));
    }
  }
  options.original_registers = [&](const std::string& kernel) { return registers[kernel]; };

  const std::string ptx(std::istreambuf_iterator<char>(std::cin), {});
  const auto module = cudaguard::instrument::Rewrite(ptx, options);
  std::string problems = module.error;
  for (const auto& kernel : module.kernels) problems += kernel.skipped_because;
  std::cout << module.ptx;
  std::cerr << problems;
  return problems.empty() ? 0 : 1;
}
