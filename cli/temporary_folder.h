#pragma once

#include <string>

namespace cudaguard {

// LD_PRELOAD has no way to quote its separators.
inline constexpr char kPreloadSeparators[] = " :";

bool CanBePreloaded(const std::string& path);

// A private folder that is removed with all it holds, and whose path can be preloaded. Throws
// InputError.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace cudaguard
