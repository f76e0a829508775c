#pragma once

#include <string>
#include <vector>

namespace cudaguard {

// The names under which to try to load CUPTI, best first.
inline std::vector<std::string> CuptiCandidates() {
  std::vector<std::string> paths;
  for (const std::string folder :
       {"", "/usr/local/cuda/lib64/", "/usr/local/cuda/extras/CUPTI/lib64/"}) {
    for (const char* name : {"libcupti.so.13", "libcupti.so.12"}) paths.push_back(folder + name);
  }
  return paths;
}

}  // namespace cudaguard
