// Prints the PTX on standard input with checks added. Fails if a kernel is left without.
#include <iostream>
#include <iterator>

#include "instrument/rewriter.h"

int main(int argc, char** argv) {
  const std::string ptx(std::istreambuf_iterator<char>(std::cin), {});
  const auto module = cudaguard::instrument::Rewrite(
      ptx, {.original_registers = [](const std::string&) { return 40; },
            .relocatable = argc > 1 && argv[1] == std::string("--compile-only")});
  std::string problems = module.error;
  for (const auto& kernel : module.kernels) problems += kernel.skipped_because;
  std::cout << module.ptx;
  std::cerr << problems;
  return problems.empty() ? 0 : 1;
}
