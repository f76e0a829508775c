#include "stacks/python_stack.h"

#include <dlfcn.h>
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/string_view.h"
#include "base/coverage.h"
#include "base/immortal.h"
#include "base/loader.h"
#include "base/mutex.h"
#include "stacks/module_map.h"

namespace cudaguard {
namespace {

constexpr int kMostFrames = 128;
constexpr int kAbsent = -1;

// Where one version of CPython keeps things, as byte offsets taken from its headers.
struct Layout {
  const char* version;
  int top_frame;          // In the thread state.
  int top_frame_in_link;  // In 3.11 and 3.12 that is a link to the frame, not the frame.
  int previous, code, position, is_entry, owner;               // In a frame.
  int file, name, first_line, line_table, bytecode, prologue;  // In a code object.
  int position_unit;           // Bytes, or 0 where the position is a pointer into the bytecode.
  int ascii_text, other_text;  // In a string.
};
// clang-format off
constexpr Layout kLayouts[] = {
    {"3.9.",  24, kAbsent, 24, 32, 104, kAbsent, kAbsent, 104, 112, 40, 120, kAbsent, kAbsent, 1, 48, 72},
    {"3.10.", 24, kAbsent, 24, 32, 96,  kAbsent, kAbsent, 104, 112, 40, 120, kAbsent, kAbsent, 2, 48, 72},
    {"3.11.", 56, 8,       48, 32, 56,  68,      kAbsent, 112, 120, 72, 136, 184,     168,     0, 48, 72},
    {"3.12.", 56, 0,       8,  0,  56,  kAbsent, 70,      112, 120, 68, 136, 192,     176,     0, 40, 56},
    {"3.13.", 72, kAbsent, 8,  0,  56,  kAbsent, 70,      112, 120, 68, 136, 200,     184,     0, 40, 56},
    {"3.14.", 72, kAbsent, 8,  0,  56,  kAbsent, 74,      112, 120, 68, 136, 208,     192,     0, 40, 56},
    {"3.15.", 72, kAbsent, 8,  0,  56,  kAbsent, 74,      112, 120, 68, 136, 208,     192,     0, 40, 56},
};
// clang-format on
// The same in all of them.
constexpr int kObjectType = 8, kObjectLength = 16, kBytesData = 32;
constexpr int kStringHash = 24, kStringState = 32;
constexpr uint8_t kFirstShimOwner = 3;

using Object = const char*;

template <typename T = Object>
T Field(Object object, int offset) {
  T value;
  std::memcpy(&value, object + offset, sizeof(value));
  return value;
}

struct Interpreter {
  const Layout* layout = nullptr;  // Null for a version we cannot read.
  Object code_type = nullptr;
  int (*is_initialized)() = nullptr;
  Object (*thread_state)() = nullptr;
  int (*line_at)(Object code, int offset) = nullptr;
};

template <typename T>
bool FindSymbol(const char* name, T& symbol) {
  symbol = reinterpret_cast<T>(RealDlsym(RTLD_DEFAULT, name));
  if (symbol == nullptr) dlerror();  // The program must not see our error.
  return symbol != nullptr;
}

const Interpreter* LookForInterpreter() {
  const char* (*get_version)() = nullptr;
  Interpreter found;
  if (!FindSymbol("Py_GetVersion", get_version)) return nullptr;
  const absl::string_view version = get_version();
  const auto* layout = std::ranges::find_if(
      kLayouts, [&](const Layout& known) { return absl::StartsWith(version, known.version); });
  if (layout != std::end(kLayouts) && !absl::StrContains(version, "free-threading") &&
      FindSymbol("PyCode_Type", found.code_type) &&
      FindSymbol("Py_IsInitialized", found.is_initialized) &&
      FindSymbol("PyGILState_GetThisThreadState", found.thread_state) &&
      FindSymbol("PyCode_Addr2Line", found.line_at)) {
    found.layout = layout;
  } else {
    ++GapCounter(Gap::kPythonVersion, version.substr(0, version.find(' ')));
  }
  return new Interpreter(found);
}

// A program may load an interpreter at any time.
const Interpreter* RunningInterpreter(uint64_t loads) {
  static constinit std::atomic<const Interpreter*> known{nullptr};
  static constinit std::atomic<uint64_t> searched_at{0};
  const Interpreter* interpreter = known.load();
  if (interpreter == nullptr) {
    if (searched_at.load() >= loads) return known.load();
    interpreter = LookForInterpreter();
    if (interpreter != nullptr) known.store(interpreter);
    searched_at.store(loads);
  }
  // While it shuts down, the interpreter frees the frames of other threads.
  const bool usable = interpreter != nullptr && interpreter->layout != nullptr;
  return usable && interpreter->is_initialized() != 0 ? interpreter : nullptr;
}

// Calls visit(code, bytecode offset) for each frame, and end_run() after a natively called one.
template <typename Visit, typename EndRun>
void WalkFrames(const Interpreter& interpreter, Visit visit, EndRun end_run) {
  const Layout& at = *interpreter.layout;
  const Object thread = interpreter.thread_state();
  Object frame = thread == nullptr ? nullptr : Field(thread, at.top_frame);
  if (frame != nullptr && at.top_frame_in_link != kAbsent) {
    frame = Field(frame, at.top_frame_in_link);
  }
  for (int depth = 0; frame != nullptr && depth < kMostFrames;
       ++depth, frame = Field(frame, at.previous)) {
    if (at.owner != kAbsent && Field<uint8_t>(frame, at.owner) >= kFirstShimOwner) {
      end_run();
      continue;
    }
    // From 3.14 the lowest bits are a tag.
    const auto code = reinterpret_cast<Object>(Field<uintptr_t>(frame, at.code) & ~uintptr_t{3});
    if (code == nullptr || Field(code, kObjectType) != interpreter.code_type) return;
    if (at.position_unit != 0) {
      visit(code, Field<int>(frame, at.position) * at.position_unit);
      end_run();
      continue;
    }
    const auto offset = static_cast<int>(Field(frame, at.position) - (code + at.bytecode));
    // A frame that is still in its prologue is not part of a traceback.
    if (offset >= 2 * Field<int>(code, at.prologue)) visit(code, offset);
    if (at.is_entry != kAbsent && Field<bool>(frame, at.is_entry)) end_run();
  }
}

struct Text {
  absl::string_view bytes;
  size_t letter_size = 1;
};

Text TextOf(Object string, const Layout& at) {
  const auto state = Field<uint8_t>(string, kStringState);
  const size_t letter_size = state >> 2 & 7;
  const bool compact = (state & 0x20) != 0, ascii = (state & 0x40) != 0;
  // An instance of a subclass of str keeps its text elsewhere.
  const char* text =
      !compact ? Field(string, at.other_text) : string + (ascii ? at.ascii_text : at.other_text);
  return {{text, Field<size_t>(string, kObjectLength) * letter_size}, letter_size};
}

// Python keeps the hash of any string that it has interned or looked up.
uint64_t HashOfString(Object string, const Layout& at) {
  if (const auto kept = Field<int64_t>(string, kStringHash); kept != -1) return kept;
  const absl::string_view bytes = TextOf(string, at).bytes;
  return XXH3_64bits(bytes.data(), bytes.size());
}

std::string Utf8(const Text& text) {
  std::string encoded;
  for (size_t at = 0; at < text.bytes.size(); at += text.letter_size) {
    uint32_t letter = 0;
    std::memcpy(&letter, &text.bytes[at], text.letter_size);
    // Python stands these surrogates in for the bytes of a path that are not UTF-8.
    if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) {
      encoded += static_cast<char>(letter);
      continue;
    }
    int more = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
    encoded += static_cast<char>(0xff80 >> more | letter >> 6 * more);
    while (more-- > 0) encoded += static_cast<char>(0x80 | (letter >> 6 * more & 0x3f));
  }
  return encoded;
}

const std::string* Keep(const Text& text) {
  struct Texts {
    Mutex mutex{LockRank::kLeaf};
    std::set<std::string> all;
  };
  auto& [mutex, all] = Immortal<Texts>();
  const std::lock_guard lock(mutex);
  return &*all.insert(Utf8(text)).first;
}

}  // namespace

uint64_t HashPythonStack(ModuleCounts modules) {
  uint64_t seed = modules.unloaded;
  const Interpreter* interpreter = RunningInterpreter(modules.loaded);
  if (interpreter == nullptr) return seed;
  const Layout& at = *interpreter->layout;
  // By content, since a code object's address is soon reused when it is freed.
  const auto visit = [&](Object code, int offset) {
    const Object lines = Field(code, at.line_table);
    seed ^= uint64_t{Field<uint32_t>(code, at.first_line)} << 32 | static_cast<uint32_t>(offset);
    const uint64_t parts[] = {seed, HashOfString(Field(code, at.file), at),
                              HashOfString(Field(code, at.name), at),
                              XXH3_64bits(lines + kBytesData, Field<size_t>(lines, kObjectLength))};
    seed = XXH3_64bits(parts, sizeof(parts));
  };
  WalkFrames(*interpreter, visit, [] {});
  return seed;
}

std::vector<PythonFrame> CopyPythonStack() {
  std::vector<PythonFrame> frames;
  const Interpreter* interpreter = RunningInterpreter(CountModules().loaded);
  if (interpreter == nullptr) return frames;
  const Layout& at = *interpreter->layout;
  const auto visit = [&](Object code, int offset) {
    frames.push_back({.function = Keep(TextOf(Field(code, at.name), at)),
                      .file = Keep(TextOf(Field(code, at.file), at)),
                      .line = std::max(interpreter->line_at(code, offset), 0)});
  };
  WalkFrames(*interpreter, visit, [&] {
    if (!frames.empty()) frames.back().called_natively = 1;
  });
  return frames;
}

}  // namespace cudaguard
