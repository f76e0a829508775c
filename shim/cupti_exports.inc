// The calls with which a program starts to use CUPTI itself. We step aside at the first.
// clang-format off
#define CUDAGUARD_CUPTI_EXPORT(name) \
  CUDAGUARD_EXPORT(name, "CUDAGUARD") \
  CUDAGUARD_EXPORT(name, "libcupti.so.12") \
  CUDAGUARD_EXPORT(name, "libcupti.so.13")
CUDAGUARD_CUPTI_EXPORT(cuptiSubscribe)
CUDAGUARD_CUPTI_EXPORT(cuptiSubscribe_v2)
CUDAGUARD_CUPTI_EXPORT(cuptiActivityEnable)
CUDAGUARD_CUPTI_EXPORT(cuptiActivityRegisterCallbacks)
CUDAGUARD_CUPTI_EXPORT(cuptiProfilerInitialize)
CUDAGUARD_CUPTI_EXPORT(cuptiFinalize)
#undef CUDAGUARD_CUPTI_EXPORT
// clang-format on
