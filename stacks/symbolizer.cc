#include "stacks/symbolizer.h"

#include <cxxabi.h>
#include <dirent.h>
#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

constexpr char kSystemDebugFolder[] = "/usr/lib/debug";

const char* TextAttribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

Dwarf_Word NumberAttribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
  return value;
}

std::string FunctionName(Dwarf_Die* die) {
  const char* name = TextAttribute(die, DW_AT_linkage_name);
  if (name == nullptr) name = TextAttribute(die, DW_AT_name);
  return name == nullptr ? "" : Demangle(name);
}

std::string SourcePath(Dwarf_Die* unit, const char* file) {
  if (file == nullptr) return "";
  const char* folder = TextAttribute(unit, DW_AT_comp_dir);
  const bool relative = file[0] != '/' && folder != nullptr && folder[0] == '/';
  return std::filesystem::path(relative ? absl::StrCat(folder, "/", file) : file)
      .lexically_normal();
}

// Appends the functions under `parent` that hold `address`, innermost first. dwarf_getscopes would
// miss lambdas, which GCC files under a function that does not hold their code.
bool FindFunctions(Dwarf_Die* parent, Dwarf_Addr address, std::vector<Dwarf_Die>& functions) {
  Dwarf_Die die;
  for (int end = dwarf_child(parent, &die); end == 0; end = dwarf_siblingof(&die, &die)) {
    const int tag = dwarf_tag(&die);
    const bool holds = (tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine) &&
                       dwarf_haspc(&die, address) == 1;
    const bool below = FindFunctions(&die, address, functions);
    if (holds) functions.push_back(die);
    if (holds || below) return true;
  }
  return false;
}

}  // namespace

class Symbolizer::ElfFile {
 public:
  explicit ElfFile(const std::string& path) {
    // libdw's own search for debug files would ask debuginfod servers.
    static const Dwfl_Callbacks kCallbacks{.find_debuginfo = [](auto...) { return -1; }};
    session_ = dwfl_begin(&kCallbacks);
    const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) return;
    module_ = dwfl_report_elf(session_, "", path.c_str(), file, 0, /*add_p_vaddr=*/true);
    if (module_ == nullptr) close(file);
    dwfl_report_end(session_, nullptr, nullptr);
  }
  ~ElfFile() { dwfl_end(session_); }
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;

  bool IsBuild(const std::string& build_id) const {
    return module_ != nullptr && (build_id.empty() || build_id == BuildId());
  }

  std::string BuildId() const {
    const void* bytes = nullptr;
    const ssize_t size = dwelf_elf_gnu_build_id(elf(), &bytes);
    if (size <= 0) return "";
    return absl::BytesToHexString({static_cast<const char*>(bytes), static_cast<size_t>(size)});
  }

  const char* DebugLink() const {
    GElf_Word checksum = 0;
    return dwelf_elf_gnu_debuglink(elf(), &checksum);
  }

  Dwarf* dwarf() const {
    Dwarf_Addr bias = 0;
    return dwfl_module_getdwarf(module_, &bias);
  }

  Stack Resolve(Frame frame) const {
    Stack frames;
    Dwarf_Die unit;
    Dwarf_Die split_unit;
    uint8_t unit_type = 0;
    // Clang writes no address index, so ask each unit.
    for (Dwarf_CU* next = nullptr;
         dwarf_get_units(dwarf(), next, &next, nullptr, &unit_type, &unit, &split_unit) == 0;) {
      if (dwarf_haspc(&unit, frame.offset) != 1) continue;
      Dwarf_Line* const line = dwarf_getsrc_die(&unit, frame.offset);
      frame.file = SourcePath(&unit, dwarf_linesrc(line, nullptr, nullptr));
      dwarf_lineno(line, &frame.line);
      const bool split = unit_type == DW_UT_skeleton && split_unit.addr != nullptr;
      AddInlinedFrames(split ? &split_unit : &unit, frame, frames);
      break;
    }
    GElf_Off distance = 0;
    GElf_Sym symbol;
    const char* name =
        dwfl_module_addrinfo(module_, frame.offset, &distance, &symbol, nullptr, nullptr, nullptr);
    // In a stripped module the nearest symbol is usually another function's.
    if (name != nullptr && distance < symbol.st_size) {
      const std::string versioned = name;
      frame.function = Demangle(versioned.substr(0, versioned.find_first_of("@.")));
    }
    frames.push_back(std::move(frame));
    return frames;
  }

  std::optional<uint64_t> FindSymbol(absl::string_view wanted) const {
    std::optional<uint64_t> found;
    for (int index = dwfl_module_getsymtab(module_) - 1; index > 0; --index) {
      GElf_Sym symbol;
      const char* name = dwfl_module_getsym(module_, index, &symbol, nullptr);
      // The compiler names the pieces that it splits off a function "function.cold" and the like.
      if (name == nullptr || !absl::StrContains(name, wanted) || absl::StrContains(name, '.'))
        continue;
      if (found) return std::nullopt;
      found = symbol.st_value;
    }
    return found;
  }

 private:
  Elf* elf() const {
    GElf_Addr bias = 0;
    return dwfl_module_getelf(module_, &bias);
  }

  // Leaves `frame` at the outermost call.
  static void AddInlinedFrames(Dwarf_Die* unit, Frame& frame, Stack& frames) {
    std::vector<Dwarf_Die> functions;
    FindFunctions(unit, frame.offset, functions);
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(unit, &files, nullptr);
    for (Dwarf_Die& function : functions) {
      frame.function = FunctionName(&function);
      if (dwarf_tag(&function) == DW_TAG_subprogram) break;
      frames.push_back(frame);
      const Dwarf_Word file = NumberAttribute(&function, DW_AT_call_file);
      frame.file = SourcePath(unit, dwarf_filesrc(files, file, nullptr, nullptr));
      frame.line = static_cast<int>(NumberAttribute(&function, DW_AT_call_line));
    }
  }

  Dwfl* session_ = nullptr;
  Dwfl_Module* module_ = nullptr;
};

Symbolizer::Symbolizer(const std::vector<std::string>& debug_paths) : debug_folders_(debug_paths) {
  debug_folders_.emplace_back(kSystemDebugFolder);
  const auto index = [&](const std::string& path) {
    if (std::string id = ElfFile(path).BuildId(); !id.empty()) paths_by_build_id_.emplace(id, path);
  };
  for (const std::string& path : debug_paths) {
    index(path);
    DIR* const folder = opendir(path.c_str());
    if (folder == nullptr) continue;
    while (const dirent* entry = readdir(folder)) index(absl::StrCat(path, "/", entry->d_name));
    closedir(folder);
  }
}

Symbolizer::~Symbolizer() = default;

std::unique_ptr<Symbolizer::ElfFile> Symbolizer::OpenBestFile(const std::string& path,
                                                              const std::string& build_id) const {
  std::vector<std::string> candidates = {path};
  for (auto [it, end] = paths_by_build_id_.equal_range(build_id); it != end; ++it) {
    candidates.push_back(it->second);
  }
  if (build_id.size() > 2) {
    for (const std::string& folder : debug_folders_) {
      candidates.push_back(absl::StrCat(folder, "/.build-id/", build_id.substr(0, 2), "/",
                                        build_id.substr(2), ".debug"));
    }
  }
  const ElfFile module(path);
  if (const char* link = module.DebugLink()) {
    const std::string folder = path.substr(0, path.rfind('/') + 1);
    for (const std::string& prefix : {folder, folder + ".debug/", kSystemDebugFolder + folder}) {
      candidates.push_back(prefix + link);
    }
  }
  std::unique_ptr<ElfFile> best;
  for (const std::string& candidate : candidates) {
    auto file = std::make_unique<ElfFile>(candidate);
    if (!file->IsBuild(build_id)) continue;
    if (file->dwarf() != nullptr) return file;
    // A second copy was put there for its symbols.
    best = std::move(file);
  }
  return best;
}

const Stack& Symbolizer::Resolve(const Frame& place) {
  const auto [entry, is_new] = modules_.try_emplace({place.module, place.build_id});
  Module& module = entry->second;
  if (is_new) module.file = OpenBestFile(place.module, place.build_id);
  Stack& frames = module.resolved[place.offset];
  if (frames.empty()) frames = module.file != nullptr ? module.file->Resolve(place) : Stack{place};
  return frames;
}

std::optional<uint64_t> Symbolizer::FindSymbol(const Frame& place, absl::string_view name) const {
  const std::unique_ptr<ElfFile> file = OpenBestFile(place.module, place.build_id);
  return file != nullptr ? file->FindSymbol(name) : std::nullopt;
}

std::string Demangle(const std::string& name) {
  if (!name.starts_with("_Z")) return name;  // Or a function called "f" would become "float".
  const std::unique_ptr<char, decltype(&std::free)> demangled(
      abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr), &std::free);
  if (demangled == nullptr) return name;
  // Numba puts a hundred letters of compiler settings in such a tag.
  std::string text = demangled.get();
  for (size_t tag = 0; (tag = text.find("[abi:", tag)) != std::string::npos;) {
    text.erase(tag, text.find(']', tag) - tag + 1);
  }
  return text;
}

}  // namespace cudaguard
