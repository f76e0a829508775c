#include "frameworks/python_agent.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <thread>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "base/coverage.h"
#include "base/loader.h"
#include "base/options.h"
#include "base/thread_id.h"
#include "frameworks/blocks.h"
#include "frameworks/private_symbols.h"
#include "frameworks/split_pools.h"
#include "frameworks/torch_backward.h"
#include "kernels/kernel_sources.h"

namespace cudaguard {
namespace {

struct PyObject;
constexpr int kPyFileInput = 257;

template <typename T>
T* Python(const char* name) {
  return reinterpret_cast<T*>(RealDlsym(RTLD_DEFAULT, name));
}

// CuPy's memory hooks belong to one thread, and a pool that is followed in only some threads would
// be misjudged. So the two function pointers through which its pool asks for the thread's hooks are
// pointed at `get_hooks`.
bool RouteCupyHooks(const char* library, PyObject* get_hooks) {
  static PyObject* callable = nullptr;
  static auto* const call = Python<PyObject*(PyObject*)>("PyObject_CallNoArgs");
  auto* const has = static_cast<int (**)(int)>(
      FindPrivateSymbol(library, "__pyx_f_4cupy_4cuda_11memory_hook__has_memory_hooks"));
  auto* const get = static_cast<PyObject* (**)(int)>(
      FindPrivateSymbol(library, "__pyx_f_4cupy_4cuda_11memory_hook_get_memory_hooks"));
  if (has == nullptr || get == nullptr) return false;
  Python<void(PyObject*)>("Py_IncRef")(callable = get_hooks);
  *get = [](int) { return call(callable); };
  *has = [](int) { return 1; };
  return true;
}

// What cudaguard_agent/native.py binds with ctypes, in this order.
struct Services {
  decltype(&strdup) keep_text = strdup;
  decltype(&AddBlock) add_block = AddBlock;
  decltype(&FreeBlock) free_block = FreeBlock;
  decltype(&RouteCupyHooks) route_cupy_hooks = RouteCupyHooks;
  void (*note_unknown_version)(const char*, const char*) = [](const char* name, const char* error) {
    ++GapCounter(Gap::kFrameworkVersion, name, error);
  };
  void (*note_pool_setting)(const char*) = [](const char* change) {
    ++GapCounter(Gap::kPoolSetting, change);
  };
  decltype(&KeepKernelSource) keep_kernel_source = KeepKernelSource;
  void (*note_split_pool)(const char*) = [](const char* library) {
    NoteSplitPool(strdup(library));
  };
  decltype(&FollowBackwardCalls) follow_backward_calls = FollowBackwardCalls;
};
constexpr Services kServices;

const char* PoolModeName() {
  const PoolMode mode = GetOptions().pools;
  return mode == PoolMode::kOff ? "off" : mode == PoolMode::kSplit ? "split" : "track";
}

// Imports by path, so that sys.path stays as it is. An interrupt is passed on to the program.
constexpr char kBootstrap[] = R"(
try:
    import importlib.util, os, sys
    path = os.path.dirname(os.fsdecode(bytes.fromhex("%s"))) + "/cudaguard_agent/__init__.py"
    spec = importlib.util.spec_from_file_location("cudaguard_agent", path)
    agent = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    agent.SERVICES = %d
    spec.loader.exec_module(agent)
    agent.start(pools="%s", inline_checks=bool(%d))
    started = True
except Exception:
    pass
)";

// Runs between two bytecodes, with the GIL.
int ImportAgent(void*) {
  const std::string source = absl::StrFormat(
      kBootstrap, absl::BytesToHexString(ModulePathOf(&kServices)),
      reinterpret_cast<uintptr_t>(&kServices), PoolModeName(), GetOptions().inline_checks);
  PyObject* const globals = Python<PyObject*()>("PyDict_New")();
  PyObject* const result = Python<PyObject*(const char*, int, PyObject*, PyObject*, void*)>(
      "PyRun_StringFlags")(source.c_str(), kPyFileInput, globals, globals, nullptr);
  if (Python<PyObject*(PyObject*, const char*)>("PyDict_GetItemString")(globals, "started") ==
      nullptr) {
    ++GapCounter(Gap::kPythonAgent);
  }
  for (PyObject* object : {globals, result}) Python<void(PyObject*)>("Py_DecRef")(object);
  return result == nullptr ? -1 : 0;
}

void ImportAgentWithOwnGil() {
  const int state = Python<int()>("PyGILState_Ensure")();
  ImportAgent(nullptr);
  Python<void(int)>("PyGILState_Release")(state);
}

// An ordinary pending call is run by the main thread, which may be waiting for this one.
void ImportAgentFromWorker() {
  constexpr unsigned long kFirstWithCallsForAnyThread = 0x030c0000;
  const auto* const version = Python<unsigned long>("Py_Version");
  auto* const add = Python<int(void*, int (*)(void*), void*, int)>("_PyEval_AddPendingCall");
  if (version != nullptr && *version >= kFirstWithCallsForAnyThread && add != nullptr) {
    add(Python<void*()>("PyInterpreterState_Main")(), ImportAgent, nullptr, /*main_only=*/0);
  } else {
    std::thread(ImportAgentWithOwnGil).detach();
  }
}

}  // namespace

void StartPythonAgent() {
  auto* const is_initialized = Python<int()>("Py_IsInitialized");
  if (is_initialized != nullptr && is_initialized() != 0) {
    if (QueryThreadId() == getpid()) {
      Python<int(int (*)(void*), void*)>("Py_AddPendingCall")(ImportAgent, nullptr);
    } else {
      ImportAgentFromWorker();
    }
  }
  dlerror();  // The program must not see the errors of our lookups.
}

}  // namespace cudaguard
