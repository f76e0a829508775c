#include "stacks/stack_folding.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/loader.h"
#include "stacks/imported_call.h"

namespace cudaguard {
namespace {

bool StartsWithAny(absl::string_view text, std::initializer_list<absl::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return absl::StartsWith(text, prefix); });
}

// "k" for "void (anonymous namespace)::k<float>(float*)".
absl::string_view BareName(absl::string_view function) {
  constexpr absl::string_view kAnonymous = "(anonymous namespace)";
  size_t begin = 0;
  size_t end = absl::string_view::npos;
  int depth = 0;
  for (size_t at = 0; at < function.size(); ++at) {
    const char letter = function[at];
    if (absl::StartsWith(function.substr(at), kAnonymous)) {
      at += kAnonymous.size() - 1;
    } else if (letter == '<' || letter == '(') {
      if (depth++ == 0) end = std::min(end, at);
    } else if (letter == '>' || letter == ')') {
      --depth;
    } else if (depth == 0 && (letter == ':' || letter == ' ')) {
      begin = at + 1;
      end = absl::string_view::npos;
    }
  }
  return function.substr(begin, end - begin);
}

bool IsSystemFrame(const Frame& frame) {
  return StartsWithAny(BaseName(frame.module), {"libc.so", "ld-linux", "libstdc++.so"});
}

// The inside of an allocator that reports its blocks to us.
bool IsPoolFrame(const Frame& frame) {
  return StartsWithAny(frame.function,
                       {"c10::cuda::CUDACachingAllocator::", "__pyx_f_4cupy_4cuda_6memory_",
                        "__pyx_pf_4cupy_4cuda_6memory_"});
}

// It calls main, or a test or fixture of pytest's.
bool StartsTheProgram(const Frame& frame) {
  return frame.function == "__libc_start_main" || frame.function == "pytest_pyfunc_call" ||
         frame.function == "call_fixture_func";
}

bool IsInToolkitSource(const Frame& frame) {
  const absl::string_view file = BaseName(frame.file);
  return absl::EndsWith(file, ".cudafe1.stub.c") ||
         StartsWithAny(file, {"cuda_runtime.h", "cuda_runtime_api.h", "device_functions.h",
                              "host_runtime.h", "cublas_api.h", "nvtxExtImplMem"});
}

// Tells NVIDIA's frames from the program's, when shown them from the innermost outward.
class CudaFrames {
 public:
  bool Claim(const Frame& frame) {
    const absl::string_view name = BareName(frame.function);
    if (absl::string_view kernel = name; absl::ConsumePrefix(&kernel, "__device_stub_")) {
      kernel_ = Demangle(std::string(kernel));
      return true;
    }
    if (StartsWithAny(name, {"__wrapper__device_stub_", "libcudart_static_", "__cuda"}) ||
        absl::StartsWith(frame.function, "cudart::")) {
      return true;
    }
    if (IsHostStub(frame)) {
      kernel_.clear();
      return true;
    }
    if (!IsNvidiaLibrary(frame.module) && LibraryName(frame.module) != "cudart" &&
        !IsInToolkitSource(frame) && !IsStaticRuntimeCall(frame)) {
      return false;
    }
    NoteCall(name);
    return true;
  }

  void NoteCall(absl::string_view name) {
    if (!StartsWithAny(name, {"cu", "nccl", "npp", "nv"})) return;
    for (const char* suffix : {"_ptsz", "_ptds", "_v2", "_v3"}) absl::ConsumeSuffix(&name, suffix);
    api_ = std::string(name);
  }

  const std::string& api() const { return api_; }

 private:
  // The host function that bears the kernel's name. A tail call may have removed it, and the
  // program's own launcher may be an overload of it.
  bool IsHostStub(const Frame& frame) const {
    if (kernel_.empty() || BareName(frame.function) != BareName(kernel_)) return false;
    return frame.function == kernel_ || !absl::StrContains(frame.function, '(') ||
           (absl::StrContains(kernel_, '<') && absl::StrContains(frame.function, '<'));
  }

  // The program may name its own helpers cudaSomething too, but they are never the innermost.
  bool IsStaticRuntimeCall(const Frame& frame) const {
    absl::string_view name = BareName(frame.function);
    if (!frame.file.empty()) return false;
    if (absl::StartsWith(api_, "cuda")) return name == api_;
    return name == frame.function && absl::ConsumePrefix(&name, "cuda") && !name.empty() &&
           absl::ascii_isupper(name[0]);
  }

  std::string kernel_;
  std::string api_;
};

// The evaluator, which a program may link in, and the glue between it and native functions.
bool IsInterpreterFrame(const Frame& frame) {
  return StartsWithAny(BaseName(frame.module),
                       {"python", "libpython", "_ctypes.", "_cffi_backend.", "libffi",
                        "libboost_python", "__triton_launcher."}) ||
         StartsWithAny(frame.function,
                       {"_Py", "Py_", "PyEval_", "PyObject_", "PyRun_", "__Pyx_", "__pyx_pw_",
                        "boost::python::", "boost::detail::function::", "pybind11::cpp_function::",
                        "nanobind::detail::", "c10::impl::wrap_kernel_functor"});
}

std::string SourceLine(const std::string& path, int number) {
  FILE* const file = std::fopen(path.c_str(), "re");
  if (file == nullptr) return "";
  char* line = nullptr;
  size_t capacity = 0;
  while (number > 0 && getline(&line, &capacity, file) >= 0) --number;
  const absl::string_view found = number == 0 && line != nullptr ? line : "";
  std::string text(absl::StripAsciiWhitespace(absl::StripPrefix(found, "\xef\xbb\xbf")));
  std::free(line);
  std::fclose(file);
  return text;
}

// Moves the frames of one run of the evaluator from `python` to `stack`.
void TakePythonRun(std::span<const PythonFrame>& python, Stack& stack) {
  for (bool done = false; !done && !python.empty(); python = python.subspan(1)) {
    const PythonFrame& frame = python.front();
    done = frame.called_natively != 0;
    if (absl::StrContains(*frame.file, "/cudaguard_agent/")) continue;
    stack.push_back({.function = *frame.function,
                     .file = *frame.file,
                     .line = frame.line,
                     .source = SourceLine(*frame.file, frame.line)});
  }
}

}  // namespace

Stack WeavePythonFrames(Stack native, std::span<const PythonFrame> python) {
  if (python.empty()) return native;
  Stack stack;
  size_t last_run_end = std::string::npos;
  for (Frame& frame : native) {
    if (frame.function == "_PyEval_EvalFrameDefault") TakePythonRun(python, stack);
    if (IsInterpreterFrame(frame)) {
      last_run_end = stack.size();
    } else {
      stack.push_back(std::move(frame));
    }
  }
  // Left over when the native stack was cut short, or a stripped evaluator went unrecognised.
  Stack rest;
  while (!python.empty()) TakePythonRun(python, rest);
  stack.insert(stack.begin() + std::min(last_run_end, stack.size()), rest.begin(), rest.end());
  return stack;
}

bool IsOwnFrame(const Frame& frame) {
  return StartsWithAny(BaseName(frame.module), {"libcudaguard.so", "libcudaguard-"});
}

CallSite FoldStack(Stack stack) {
  stack.erase(std::ranges::find_if(stack, StartsTheProgram), stack.end());
  while (!stack.empty() && (IsSystemFrame(stack.back()) || IsOwnFrame(stack.back())))
    stack.pop_back();

  CudaFrames cuda;
  auto first_kept = stack.begin();
  for (auto frame = stack.begin(); frame != stack.end(); ++frame) {
    if (IsSystemFrame(*frame)) continue;  // Such as pthread_once between two of NVIDIA's frames.
    if (!IsOwnFrame(*frame) && !IsPoolFrame(*frame) && !cuda.Claim(*frame)) break;
    first_kept = frame + 1;
  }
  if (first_kept != stack.begin() && first_kept != stack.end() &&
      IsNvidiaLibrary(std::prev(first_kept)->module)) {
    cuda.NoteCall(ImportedCallAt(*first_kept));
  }
  stack.erase(stack.begin(), first_kept);
  std::erase_if(stack, IsOwnFrame);
  return {.stack = std::move(stack), .api = cuda.api()};
}

}  // namespace cudaguard
