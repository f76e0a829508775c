#include "base/input.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace cudaguard {
namespace {

// Windows PowerShell writes UTF-16 when it redirects output.
std::string FromUtf16(std::string input, const std::string& path) {
  std::string output(input.size() * 3 / 2, '\0');
  char* from = input.data();
  char* to = output.data();
  size_t unread = input.size(), room = output.size();
  const iconv_t converter = iconv_open("UTF-8", "UTF-16");
  const bool converted = iconv(converter, &from, &unread, &to, &room) != static_cast<size_t>(-1);
  iconv_close(converter);
  if (!converted) throw InputError(path, 1, "cannot be read as UTF-16; save it as UTF-8");
  output.resize(output.size() - room);
  return output;
}

}  // namespace

InputError::InputError(absl::string_view path, size_t line, absl::string_view cause)
    : std::runtime_error(absl::StrCat(path, ":", line, ": ", cause)) {}

std::string ReadFile(const std::string& path, uint64_t limit) {
  const auto unreadable = [&] {
    return InputError(absl::StrCat("cannot read ", path, ": ", std::strerror(errno)));
  };
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) throw unreadable();
  const absl::Cleanup closer = [file] { close(file); };
  struct stat status = {};
  fstat(file, &status);
  std::string text;
  if (static_cast<uint64_t>(status.st_size) <= limit) text.reserve(status.st_size);
  for (ssize_t got = -1; got != 0;) {
    if (static_cast<uint64_t>(status.st_size) > limit || text.size() > limit) {
      throw InputError(
          absl::StrCat(path, ": the file is larger than the limit of ", limit >> 20, " MiB"));
    }
    char block[16384];
    got = TEMP_FAILURE_RETRY(read(file, block, sizeof block));
    if (got < 0) throw unreadable();
    text.append(block, got);
    if (got > 0 && text[0] == '\0') throw InputError(path, 1, "not UTF-8 text");
  }
  return text;
}

std::string ReadTextFile(const std::string& path, uint64_t limit) {
  std::string text = ReadFile(path, limit);
  if (absl::StartsWith(text, "\xFF\xFE") || absl::StartsWith(text, "\xFE\xFF"))
    return FromUtf16(std::move(text), path);
  if (absl::StartsWith(text, "\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

bool IsSameFile(const std::string& a, const std::string& b) {
  struct stat first = {}, second = {};
  return stat(a.c_str(), &first) == 0 && stat(b.c_str(), &second) == 0 && S_ISREG(first.st_mode) &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace cudaguard
