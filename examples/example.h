// What the examples share. Each is correct and silent, and has a real bug when given --bug.
#pragma once

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string_view>

inline bool HasFlag(int argc, char** argv, std::string_view flag) {
  return std::find(argv + 1, argv + argc, flag) != argv + argc;
}

// For set-up calls. The calls around a planted bug go unchecked, as they so often do.
#define CHECK(call)                                                                   \
  do {                                                                                \
    if (const int status = (call)) {                                                  \
      std::fprintf(stderr, "%s:%d: %s gave %d\n", __FILE__, __LINE__, #call, status); \
      std::exit(1);                                                                   \
    }                                                                                 \
  } while (false)

// The exit status. With the bug planted it is 0, so that the checker's own status shows.
inline int Verdict(bool right, bool bug) {
  if (right || bug) return 0;
  std::fputs("wrong result\n", stderr);
  return 1;
}
