#include "cli/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/input.h"
#include "report/output.h"
#include "report/text.h"

namespace cudaguard {
namespace {

void RequireWritten(int error, absl::string_view name) {
  if (error != 0) throw InputError(absl::StrCat("cannot write ", name, ": ", std::strerror(error)));
}

}  // namespace

void Print(absl::string_view text) {
  const int error = WriteAll(STDOUT_FILENO, text);
  if (error == EPIPE) return;  // As with `| head`, the reader has enough.
  RequireWritten(error, "to stdout");
}

void WriteFile(const std::string& path, absl::string_view text) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  RequireWritten(file < 0 ? errno : 0, path);
  const int error = WriteAll(file, text);
  RequireWritten(close(file) != 0 ? errno : error, path);
}

void PrintNote(absl::string_view label, absl::string_view text) {
  Output().Write(RenderNote(label, text));
}

}  // namespace cudaguard
