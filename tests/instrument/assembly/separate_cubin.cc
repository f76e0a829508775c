// Usage: separate_cubin INPUT FOLDER
// Prints the kernels that can be separated. Writes the first alone to FOLDER/0.cubin, and so on,
// and all of them to FOLDER/all.cubin.
#include <fstream>
#include <iostream>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "instrument/separable_cubin.h"

int main(int argc, char** argv) {
  using namespace cudaguard::instrument;
  if (argc != 3) return 2;
  std::stringstream input;
  input << std::ifstream(argv[1]).rdbuf();
  const SeparableCubin module(std::make_shared<Cubin>(input.str()),
                              [](const std::string& /*kernel*/) { return true; });
  int count = 0;
  for (const auto& [name, resources] : module.cubin().Kernels()) {
    if (!module.CanSeparate(name)) continue;
    std::cout << name << '\n';
    std::ofstream(absl::StrCat(argv[2], "/", count++, ".cubin")) << module.Only(name);
  }
  if (count != 0) std::ofstream(absl::StrCat(argv[2], "/all.cubin")) << module.All();
  return 0;
}
