// Usage: patch_cubin INPUT OUTPUT [predicates][,registers]
// Prints a JSON line for each kernel, with its sites or why it is skipped. The last argument says
// what the kernels are taken to lack.
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "instrument/patcher.h"

int main(int argc, char** argv) {
  using namespace cudaguard::instrument;
  if (argc < 3) return 2;
  const std::string lacks = argc > 3 ? argv[3] : "";
  const auto shortage_of = [&](const std::string& /*kernel*/) {
    return sass::Shortage{lacks.find("predicates") != std::string::npos,
                          lacks.find("registers") != std::string::npos};
  };
  std::stringstream input;
  input << std::ifstream(argv[1]).rdbuf();
  const PatchedModule module = Patch(Cubin(input.str()), {.shortage_of = shortage_of});
  for (const KernelLayout& kernel : module.kernels) {
    nlohmann::json sites = nlohmann::json::array();
    for (const Patches::Site& site : kernel.patches.value_or(Patches()).sites) {
      const auto roots = kernel.root_offsets.begin() + (site.root_count != 0 ? site.first_root : 0);
      sites.push_back({{"offset", site.offset},
                       {"section", site.section},
                       {"size", site.size},
                       {"writes", site.writes},
                       {"atomic", site.is_atomic},
                       {"tensor", site.is_tensor_copy},
                       {"shared", site.space == Space::kShared},
                       {"cache", site.root_count == 0 ? site.first_root : -1},
                       {"roots", std::vector(roots, roots + site.root_count)}});
    }
    std::cout << nlohmann::json{{"name", kernel.name},
                                {"sites", sites},
                                {"unchecked", kernel.unchecked_instructions},
                                {"skipped", kernel.skipped_because}}
                     .dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)
              << '\n';
  }
  std::cerr << module.error;
  std::ofstream(argv[2]) << module.cubin;
  return module.error.empty() ? 0 : 1;
}
