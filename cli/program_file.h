// What a program's file says about how well it can be checked.
#pragma once

#include <optional>
#include <string>

namespace cudaguard {

struct ProgramFile {
  std::string path;
  bool is_elf = false;
  bool is_x86_64 = false;
  bool is_static = false;
  bool changes_user = false;  // Set-uid, set-gid or capabilities.
  bool has_debug_info = false;
  bool has_symbols = false;
  bool has_build_id = false;
  bool has_static_cublas = false;
  std::string fatbins;  // Its device code.
};

// `name` is looked up in PATH as a shell would. Nothing if there is no such file.
std::optional<ProgramFile> InspectProgram(const std::string& name);

// Why the preload cannot enter the program, and what to do; empty if it can.
std::string PreloadObstacle(const ProgramFile& program);

}  // namespace cudaguard
