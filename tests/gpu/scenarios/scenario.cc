#include "tests/gpu/scenarios/scenario.h"

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

namespace {

std::map<std::string, void (*)()>& Scenarios() {
  static std::map<std::string, void (*)()> scenarios;
  return scenarios;
}

}  // namespace

bool bug = false;

bool Register(const char* name, void (*run)()) { return Scenarios().emplace(name, run).second; }

void Fail(const char* file, int line, const char* text, int status) {
  std::fprintf(stderr, "%s:%d: failed: %s (status %d)\n", file, line, text, status);
  std::exit(1);
}

void CheckStatus(int status, const char* file, int line, const char* text) {
  if (status != 0 && !bug) Fail(file, line, text, status);
}

int main(int argc, char** argv) {
  if (argc < 2 || !Scenarios().contains(argv[1])) {
    std::fprintf(stderr, "usage: %s SCENARIO [fixed], one of:\n", argv[0]);
    for (const auto& [name, run] : Scenarios()) std::fprintf(stderr, "  %s\n", name.c_str());
    return 2;
  }
  bug = argc < 3 || std::string(argv[2]) != "fixed";
  Scenarios()[argv[1]]();
}
