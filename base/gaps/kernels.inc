// Gaps in the checks inside kernels.
// clang-format off

// Why a kernel runs unchanged. $0 names the kernel and its binary, and $1 is a detail in brackets.
#define CUDAGUARD_UNCHANGED "$0 ran without inline checks: "
CUDAGUARD_GAP(kCompileFailed, "compile-failed", kPrinted, CUDAGUARD_UNCHANGED "the checked code did not compile$1", "")
CUDAGUARD_GAP(kLargeModule, "large-module", kPrinted, CUDAGUARD_UNCHANGED "in a large module, each kernel gets them when it is looked up by name, which failed or did not happen$1", "")
CUDAGUARD_GAP(kLaunchLimits, "launch-limits", kPrinted, CUDAGUARD_UNCHANGED "they would need more registers or shared memory than it may use$1", "")
CUDAGUARD_GAP(kMixedGpus, "mixed-gpus", kPrinted, CUDAGUARD_UNCHANGED "the GPUs differ in architecture$1", "choose like ones with CUDA_VISIBLE_DEVICES")
CUDAGUARD_GAP(kNoPtx, "no-ptx", kPrinted, CUDAGUARD_UNCHANGED "no PTX for this GPU$1", "if it is your own code, build it with -lineinfo")
CUDAGUARD_GAP(kNotSeenLoading, "not-seen-loading", kPrinted, CUDAGUARD_UNCHANGED "their module was loaded by a private route$1", "")
CUDAGUARD_GAP(kNotSelected, "not-selected", kPrinted, CUDAGUARD_UNCHANGED "left out by kernels= or skip_kernels=$1", "")
CUDAGUARD_GAP(kNvidiaLibrary, "nvidia-library", kJsonOnly, CUDAGUARD_UNCHANGED "they are NVIDIA's$1", "")
CUDAGUARD_GAP(kSwitchedOff, "inline-off", kJsonOnly, CUDAGUARD_UNCHANGED "inline=0$1", "")
CUDAGUARD_GAP(kTooSlow, "compile-limit", kPrinted, CUDAGUARD_UNCHANGED "adding them took too long$1", "raise compile_limit=")
CUDAGUARD_GAP(kUnknownCall, "unknown-call", kPrinted, CUDAGUARD_UNCHANGED "the program may launch them by a call that is newer than cudaguard$1", "update cudaguard")
CUDAGUARD_GAP(kUnreadableImage, "unreadable-image", kPrinted, CUDAGUARD_UNCHANGED "the module's format is not known$1", "")
CUDAGUARD_GAP(kUnsupportedDriver, "unsupported-driver", kPrinted, CUDAGUARD_UNCHANGED "the driver lacks something they need$1", "")
CUDAGUARD_GAP(kUnsupportedPtx, "unsupported-ptx", kPrinted, CUDAGUARD_UNCHANGED "the PTX cannot be rewritten$1", "")
CUDAGUARD_GAP(kUnsupportedMachineCode, "unsupported-machine-code", kPrinted, CUDAGUARD_UNCHANGED "the machine code cannot be patched$1", "")
#undef CUDAGUARD_UNCHANGED

CUDAGUARD_GAP(kNoMemoryForChecks, "no-memory-for-checks", kPrinted, "kernels ran without inline checks: no memory for them", "")
CUDAGUARD_GAP(kOtherAllocationMeant, "other-allocation-meant", kJsonOnly, "places in kernels reach one allocation from a pointer into another, as one-based pointers do, and were checked against the first", "")
CUDAGUARD_GAP(kPatchedNode, "patched-node", kJsonOnly, "patched kernels in graphs follow pointers that they load, and a use of those after a free would only meet a guard", "")
CUDAGUARD_GAP(kRacesNotFollowed, "races-not-followed", kJsonOnly, "launches were not checked for races in shared memory, as their kernels synchronise in ways that cannot be followed", "")
CUDAGUARD_GAP(kNoRoomToSample, "no-room-to-sample", kPrinted, "blocks were not checked for races, for lack of memory", "")
CUDAGUARD_GAP(kTooManyKernelFindings, "too-many-kernel-findings", kPrinted, "kernels failed at more than $0 places, and not all of the rest were reported", "")
CUDAGUARD_GAP(kUncheckedInstructions, "unchecked-instructions", kJsonOnly, "some memory instructions of $0 are of kinds that inline checks do not cover", "")
CUDAGUARD_GAP(kUnknownMemory, "unknown-memory", kJsonOnly, "kernels accessed memory whose bounds are not known, such as that of another API", "")
// clang-format on
