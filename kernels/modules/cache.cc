#include "kernels/modules/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace cudaguard::instrument {
namespace {

namespace fs = std::filesystem;

// Marks our files, finished or not, since the folder may hold the user's too.
constexpr absl::string_view kExtension = ".cudaguard-module";

// The first line of an entry: the format's version and a checksum.
std::string HeaderFor(const std::string& key, absl::string_view contents) {
  return absl::StrCat("cudaguard cache 1 ", Digest({key, contents}), "\n");
}

// Entries are code that will run, so nobody but this user or root may have written one. Who can
// write to the folder does not matter: an entry's checksum covers its name.
bool IsTrusted(const struct stat& entry) {
  return S_ISREG(entry.st_mode) && (entry.st_uid == geteuid() || entry.st_uid == 0) &&
         (entry.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

bool WriteAndClose(int descriptor, absl::string_view header, absl::string_view contents) {
  FILE* file = fdopen(descriptor, "w");
  if (file == nullptr) return false;
  const bool written = fwrite(header.data(), 1, header.size(), file) == header.size() &&
                       fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  return fclose(file) == 0 && written;
}

}  // namespace

std::string Digest(const std::vector<absl::string_view>& inputs) {
  std::vector<XXH128_hash_t> hashes;
  for (const absl::string_view input : inputs) {
    hashes.push_back(XXH3_128bits(input.data(), input.size()));
  }
  const XXH128_hash_t hash = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_hash_t));
  return absl::StrFormat("%016x%016x", hash.high64, hash.low64);
}

std::string Cache::PathOf(const std::string& key) const {
  return absl::StrCat(folder_, "/", key, kExtension);
}

std::optional<std::string> Cache::Load(const std::string& key) const {
  const int file = open(PathOf(key).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  const absl::Cleanup closer = [file] { close(file); };
  struct stat status {};
  if (fstat(file, &status) != 0 || !IsTrusted(status) ||
      static_cast<uint64_t>(status.st_size) > most_bytes_) {
    return std::nullopt;
  }
  std::string entry(status.st_size, '\0');
  if (TEMP_FAILURE_RETRY(read(file, entry.data(), entry.size())) != status.st_size)
    return std::nullopt;
  const size_t header_size = entry.find('\n') + 1;
  const absl::string_view whole = entry;
  if (whole.substr(0, header_size) != HeaderFor(key, whole.substr(header_size))) {
    return std::nullopt;
  }
  futimens(file, nullptr);
  entry.erase(0, header_size);
  return entry;
}

void Cache::MakeFolder() const {
  std::error_code ignored;
  if (fs::create_directories(folder_, ignored)) chmod(folder_.c_str(), S_IRWXU);
}

Cache::Turn::Turn(const Cache& cache) {
  // Whoever has the turn may have been stopped.
  constexpr int kMostTries = 1000;
  cache.MakeFolder();
  folder_ = open(cache.folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  for (int tries = 0;
       flock(folder_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && tries < kMostTries;
       ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

Cache::Turn::~Turn() {
  if (folder_ < 0) return;
  flock(folder_, LOCK_UN);  // A forked child may still have the descriptor.
  close(folder_);
}

bool Cache::Store(const std::string& key, absl::string_view contents) const {
  const std::string header = HeaderFor(key, contents);
  if (header.size() + contents.size() > most_bytes_) return true;
  MakeFolder();

  // Readers see an entry whole or not at all.
  std::string draft = PathOf(key) + ".XXXXXX";
  const int descriptor = mkostemp(draft.data(), O_CLOEXEC);
  if (descriptor < 0) return false;
  const bool stored = WriteAndClose(descriptor, header, contents) &&
                      rename(draft.c_str(), PathOf(key).c_str()) == 0;
  // A draft that is gone was evicted by another process, which is no failure.
  const bool failed = !stored && unlink(draft.c_str()) == 0;
  Evict();
  return !failed;
}

void Cache::Evict() const {
  struct File {
    std::pair<time_t, long> used;
    uint64_t size;
    std::string path;
  };
  std::vector<File> files;
  uint64_t total = 0;
  std::error_code error;
  for (fs::directory_iterator next(folder_, error), end; !error && next != end;
       next.increment(error)) {
    struct stat status {};
    if (!absl::StrContains(next->path().filename().native(), kExtension) ||
        lstat(next->path().c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
      continue;
    }
    files.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                     static_cast<uint64_t>(status.st_size),
                     next->path()});
    total += files.back().size;
  }
  std::ranges::sort(files, {}, &File::used);
  for (auto file = files.begin(); total > most_bytes_; total -= file++->size) {
    unlink(file->path.c_str());
  }
}

}  // namespace cudaguard::instrument
