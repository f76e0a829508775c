// `cudaguard doctor [PROGRAM]`
#include <dlfcn.h>
#include <gnu/libc-version.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/driver/driver.h"
#include "cli/checked_run.h"
#include "cli/command.h"
#include "cli/console.h"
#include "cli/device_code.h"
#include "cli/program_file.h"
#include "cupti/search_path.h"
#include "instrument/patcher.h"
#include "report/known_findings.h"
#include "report/text.h"

namespace cudaguard {
namespace {

class Checklist {
 public:
  void Ok(const char* topic, absl::string_view fact) { Add("ok", topic, fact, ""); }
  // Less is checked, or it is explained less well.
  void Gap(const char* topic, absl::string_view fact, absl::string_view advice) {
    Add("gap", topic, fact, advice);
  }
  // Nothing can be checked.
  void Blocked(const char* topic, absl::string_view fact, absl::string_view advice = "") {
    blocked_ = true;
    Add("blocked", topic, fact, advice);
  }
  int status() const { return blocked_ ? 1 : 0; }

 private:
  static void Add(const char* state, const char* topic, absl::string_view fact,
                  absl::string_view advice) {
    Print(absl::StrFormat("%-8s %-11s %s\n", state, topic, Printable(fact)));
    if (!advice.empty()) Print(absl::StrFormat("%20s -> %s\n", "", advice));
  }

  bool blocked_ = false;
};

void CheckInstallation(Checklist& list) {
  try {
    list.Ok("library", absl::StrCat(LibraryPath(), ", version " CUDAGUARD_VERSION ", on glibc ",
                                    gnu_get_libc_version()));
    Settings settings;
    settings.InheritEnvironment();
    [[maybe_unused]] const KnownFindings known(settings.options());
  } catch (const InputError& error) {
    list.Blocked("setup", error.what());
  }
}

// Returns its architecture, such as 90.
int CheckDevice(Checklist& list, int ordinal) {
  CUdevice device = 0;
  char name[256] = {};
  CUDAGUARD_DRIVER(cuDeviceGet)(&device, ordinal);
  CUDAGUARD_DRIVER(cuDeviceGetName)(name, sizeof name - 1, device);
  const int sm = ComputeCapabilityOf(device);
  list.Ok("device", absl::StrCat(ordinal, ": ", name, ", sm_", sm));
  if (DeviceAttribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, device) != 0) {
    list.Ok("VMM", "allocations can have guard regions");
  } else {
    list.Gap(
        "VMM",
        "not supported, so a kernel without PTX is watched by canaries alone, which miss reads",
        "build with PTX for this GPU; inline checks need no VMM");
  }
  if (DeviceAttribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, device) != 0) {
    list.Gap(
        "host memory",
        "this device can read ordinary host memory, so a host pointer in a kernel is not a finding",
        "if the program must run on other devices too, check it on one of them");
  }
  return sm;
}

// Returns the first device's architecture, or 0.
int CheckDriver(Checklist& list) {
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    list.Blocked("driver", dlerror(),
                 "install NVIDIA's driver; start a container with `--gpus all`");
    return 0;
  }
  int version = 0, devices = 0;
  CUDAGUARD_DRIVER(cuDriverGetVersion)(&version);
  const std::string driver = absl::StrFormat("for CUDA %d.%d", version / 1000, version % 1000 / 10);
  if (const CUresult result = CUDAGUARD_DRIVER(cuInit)(0); result != CUDA_SUCCESS) {
    list.Blocked("driver", absl::StrCat(driver, ", but cuInit gives ", ErrorName(result)),
                 "see whether nvidia-smi works, and what CUDA_VISIBLE_DEVICES hides");
    return 0;
  }
  if (version >= kOldestDriver) {
    list.Ok("driver", driver);
  } else {
    list.Blocked("driver", driver + ", which lacks calls that the checks make",
                 "install driver 555 or later");
  }
  CUDAGUARD_DRIVER(cuDeviceGetCount)(&devices);
  const int first = CheckDevice(list, 0);
  for (int ordinal = 1; ordinal < devices; ++ordinal) CheckDevice(list, ordinal);
  return first;
}

void CheckCupti(Checklist& list) {
  for (const std::string& path : CuptiCandidates()) {
    if (dlopen(path.c_str(), RTLD_LAZY) != nullptr) return list.Ok("CUPTI", path);
  }
  list.Gap(
      "CUPTI",
      "not found, so a launch that bypasses the hooks, as from a library opened with dlmopen, is "
      "not traced",
      "add the folder of the CUDA toolkit's libcupti.so to LD_LIBRARY_PATH");
}

void CheckDeviceCode(Checklist& list, const ProgramFile& program, int sm) {
  if (program.fatbins.empty()) {
    return list.Ok(
        "PTX",
        "no kernels in this file; a run's summary says how its libraries' kernels were checked");
  }
  const DeviceCode code = SurveyDeviceCode(program, sm);
  const std::string gpu = sm != 0 ? absl::StrCat(" for sm_", sm) : "";
  const std::string fact =
      absl::StrCat("PTX", gpu, " in ", code.with_ptx, " of ", Counted(code.modules, "module"));
  if (code.with_ptx == code.modules) {
    list.Ok("PTX", fact + ", so every access in their kernels can be checked");
  } else if (instrument::CanPatch(sm)) {
    list.Ok("PTX", fact + "; the other kernels have their machine code patched");
  } else {
    list.Gap("PTX", fact + "; the other kernels get guards and canaries only",
             absl::StrCat("build with nvcc -lineinfo -arch=sm_",
                          sm != 0 ? absl::StrCat(sm) : "XX, for your GPU"));
  }
  if (code.with_lines < code.with_ptx) {
    list.Gap("line info", "findings in kernels will name no source line",
             "build with nvcc -lineinfo, which does not slow the code");
  }
}

void CheckDebugInfo(Checklist& list, const ProgramFile& program) {
  if (program.has_debug_info) return list.Ok("debug info", "stacks will have source lines");
  list.Gap("debug info",
           program.has_symbols ? "none in the file, so stacks may have function names only"
                               : "the file is stripped, so stacks may have offsets only",
           program.has_build_id
               ? "build with -g, or keep its debug file and use `cudaguard report --debug-path`"
               : "build with -g; link with -Wl,--build-id to use a separate debug file");
}

void CheckProgram(Checklist& list, const ProgramFile& program, int sm) {
  if (const std::string obstacle = PreloadObstacle(program); !obstacle.empty())
    return list.Blocked("program", obstacle);
  if (!program.is_elf) {
    return list.Ok(
        "program",
        program.path +
            " is not an ELF file; if it is a script, the programs it starts are checked");
  }
  list.Ok("program", program.path + " can be preloaded into");
  CheckDeviceCode(list, program, sm);
  CheckDebugInfo(list, program);
  if (program.has_static_cublas)
    list.Gap("cuBLAS", "linked statically, so its operands are not checked", "link with -lcublas");
}

int Run(const Arguments& operands) {
  if (operands.size() > 1) throw InputError("doctor takes one program, without its arguments");
  const std::optional<ProgramFile> program =
      operands.empty() ? std::nullopt : InspectProgram(operands[0]);
  if (!operands.empty() && !program) throw InputError("no such program: " + operands[0]);
  Checklist list;
  CheckInstallation(list);
  const int sm = CheckDriver(list);
  CheckCupti(list);
  if (program) CheckProgram(list, *program, sm);
  return list.status();
}

}  // namespace

Command DoctorCommand() {
  return {.name = "doctor",
          .usage = "[PROGRAM]",
          .summary =
              "Say what this machine and a program allow, and what to do about each gap. Status 1 "
              "if nothing can be checked.",
          .run = Run};
}

}  // namespace cudaguard
