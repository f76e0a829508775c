// Every symbol of the routine table, once for each major version of its library, whose soname is
// the symbol version, and once for callers that name none.
// clang-format off
#define CUDAGUARD_ROUTINE(symbols, ...) symbols
#define CUDAGUARD_SYMBOL(name, types, form) CUDAGUARD_EXPORT(name, "CUDAGUARD") CUDAGUARD_FORM_##form(name)
#define CUDAGUARD_SINCE_12(name) CUDAGUARD_EXPORT(name, "libcublas.so.12") CUDAGUARD_EXPORT(name, "libcublas.so.13")
#define CUDAGUARD_FORM_kInt64(name) CUDAGUARD_SINCE_12(name)
#define CUDAGUARD_FORM_kInt32(name) CUDAGUARD_EXPORT(name, "libcublas.so.11") CUDAGUARD_SINCE_12(name)
#define CUDAGUARD_FORM_kLegacy(name) CUDAGUARD_FORM_kInt32(name)
#define CUDAGUARD_FORM_kLt(name) CUDAGUARD_EXPORT(name, "libcublasLt.so.11") CUDAGUARD_EXPORT(name, "libcublasLt.so.12") CUDAGUARD_EXPORT(name, "libcublasLt.so.13")
#include "blas/routines.inc"
#undef CUDAGUARD_ROUTINE
#undef CUDAGUARD_SYMBOL
// clang-format on
