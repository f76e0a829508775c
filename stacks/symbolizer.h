// Names a place in a module from symbols and debug information on this machine's disks.
// Not thread-safe.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/frame.h"

namespace cudaguard {

class Symbolizer {
 public:
  // Each of `debug_paths` is an ELF file, or a folder that holds some, directly or in a .build-id
  // tree. They are matched by build id, as are the debug files beside a module and the system's.
  explicit Symbolizer(const std::vector<std::string>& debug_paths = {});
  ~Symbolizer();

  // The frames at the module, build id and offset of `place`: inlined functions first, and last the
  // function they are in. Just `place` if nothing is known.
  const Stack& Resolve(const Frame& place);

  // The offset in the module of `place` of the only symbol whose mangled name contains `name`.
  std::optional<uint64_t> FindSymbol(const Frame& place, absl::string_view name) const;

 private:
  class ElfFile;
  struct Module {
    std::unique_ptr<ElfFile> file;  // May be null.
    std::map<uint64_t, Stack> resolved;
  };

  std::unique_ptr<ElfFile> OpenBestFile(const std::string& path, const std::string& build_id) const;

  std::vector<std::string> debug_folders_;
  std::multimap<std::string, std::string> paths_by_build_id_;
  std::map<std::pair<std::string, std::string>, Module> modules_;  // By path and build id.
};

}  // namespace cudaguard
