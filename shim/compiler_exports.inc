// The calls that take the options of NVIDIA's run-time compiler and linker.
// clang-format off
CUDAGUARD_EXPORT(nvrtcCompileProgram, "CUDAGUARD")
CUDAGUARD_EXPORT(nvrtcCompileProgram, "libnvrtc.so.12")
CUDAGUARD_EXPORT(nvrtcCompileProgram, "libnvrtc.so.13")
// nvJitLink.h adds the toolkit's version to each name; bindings look up the plain one.
#define CUDAGUARD_JIT_LINK(name, major) \
  CUDAGUARD_EXPORT(name, "CUDAGUARD") CUDAGUARD_EXPORT(name, "libnvJitLink.so." #major)
CUDAGUARD_JIT_LINK(nvJitLinkCreate, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_0, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_1, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_2, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_3, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_4, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_5, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_6, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_8, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_12_9, 12)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_0, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_1, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_2, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_3, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_4, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_5, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_6, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_7, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_8, 13)
CUDAGUARD_JIT_LINK(__nvJitLinkCreate_13_9, 13)
#undef CUDAGUARD_JIT_LINK
// clang-format on
