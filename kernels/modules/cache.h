// A folder of results that are slow to make, bounded in size and shared between processes.
//
// It is only ever an optimisation: whatever fails reads as a miss. Thread-safe.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace cudaguard::instrument {

// 32 hexadecimal digits that depend on each of `inputs` and on where it ends.
std::string Digest(const std::vector<absl::string_view>& inputs);

class Cache {
 public:
  Cache(std::string folder, uint64_t most_bytes)
      : folder_(std::move(folder)), most_bytes_(most_bytes) {}

  // Keys come from Digest. An entry that is damaged, or that another user could have written, is
  // a miss.
  std::optional<std::string> Load(const std::string& key) const;

  // Evicts the entries unused for longest. False if the folder cannot be written.
  bool Store(const std::string& key, absl::string_view contents) const;

  // While one lasts, other processes wait for theirs, so that only one makes what all of them need.
  class Turn {
   public:
    explicit Turn(const Cache& cache);
    ~Turn();
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;

   private:
    int folder_;
  };

 private:
  void MakeFolder() const;
  std::string PathOf(const std::string& key) const;
  void Evict() const;

  std::string folder_;
  uint64_t most_bytes_;
};

}  // namespace cudaguard::instrument
