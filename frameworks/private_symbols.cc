#include "frameworks/private_symbols.h"

#include <link.h>

#include <cstdint>
#include <optional>

#include "absl/strings/match.h"
#include "stacks/module_map.h"
#include "stacks/symbolizer.h"

namespace cudaguard {

void* FindPrivateSymbol(absl::string_view library, absl::string_view name) {
  struct Search {
    absl::string_view library;
    char* base = nullptr;
  } search{library};
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* data) {
        auto& [library, base] = *static_cast<Search*>(data);
        if (!absl::StrContains(info->dlpi_name, library)) return 0;
        base = reinterpret_cast<char*>(info->dlpi_addr);
        return 1;
      },
      &search);
  if (search.base == nullptr) return nullptr;
  void* const inside[] = {search.base + 1};
  const std::optional<uint64_t> offset =
      Symbolizer().FindSymbol(UnnamedFrame(LocateCode(inside).front()), name);
  return offset ? search.base + *offset : nullptr;
}

}  // namespace cudaguard
