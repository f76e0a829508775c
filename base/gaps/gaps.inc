// Every coverage gap, declared once: CUDAGUARD_GAP(name, id, notice, wording, advice).
//
// A gap is a reason why something went unchecked, or was checked less well. Users match on `id`,
// so it never changes. `notice` is kPrinted if the gap could hide a bug, and otherwise kJsonOnly.
// `wording` says what and why; $0 and $1 in it are filled in by whoever counts the gap. `advice`
// is what the user can do about it, if anything.
#include "base/gaps/cublas.inc"
#include "base/gaps/frameworks.inc"
#include "base/gaps/kernels.inc"
#include "base/gaps/memory.inc"
#include "base/gaps/process.inc"
