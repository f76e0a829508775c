#include "tests/gpu/scenarios/scenario.h"

#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

std::map<std::string, void (*)()>& Scenarios() {
  static std::map<std::string, void (*)()> scenarios;
  return scenarios;
}

}  // namespace

bool bug = false;

bool Register(const char* name, void (*run)()) { return Scenarios().emplace(name, run).second; }

void Fail(const char* file, int line, const char* text, int status) {
  throw std::runtime_error(std::string(file) + ":" + std::to_string(line) + ": " + text +
                           (status != 0 ? " gave " + std::to_string(status) : ""));
}

void CheckStatus(int status, const char* file, int line, const char* text) {
  if (status != 0 && !bug) Fail(file, line, text, status);
}

int main(int argc, char** argv) {
  bug = std::string(argv[argc - 1]) != "fixed";
  const std::vector<std::string> names(argv + 1, argv + argc - !bug);
  int status = 0;
  for (const std::string& name : names) {
    try {
      Scenarios().at(name)();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s failed: %s\n", name.c_str(), error.what());
      status = 1;
    }
  }
  if (!names.empty()) return status;
  std::fprintf(stderr, "usage: %s SCENARIO... [fixed], from:\n", argv[0]);
  for (const auto& [name, run] : Scenarios()) std::fprintf(stderr, "  %s\n", name.c_str());
  return 2;
}
