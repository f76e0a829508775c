// Gaps in the checks of cuBLAS calls.
// clang-format off
CUDAGUARD_GAP(kCublasInvalidArguments, "cublas-invalid-arguments", kPrinted, "cuBLAS calls were passed on unchecked: a size, leading dimension, flag or layout is invalid, or newer than cudaguard", "look at the status they return")
CUDAGUARD_GAP(kCublasNested, "cublas-nested", kJsonOnly, "cuBLAS calls made by another NVIDIA library were left to that library", "")
CUDAGUARD_GAP(kCublasPointerArrays, "cublas-pointer-arrays", kPrinted, "batched cuBLAS calls had their arrays of pointers checked but not the matrices: reading the pointers would have disturbed a capture or slowed the program", "")
CUDAGUARD_GAP(kCublasTooManyLibraries, "cublas-too-many-libraries", kPrinted, "cuBLAS functions were left unchecked: too many copies of cuBLAS are loaded", "")
CUDAGUARD_GAP(kCublasUntrackedOperand, "cublas-untracked-operand", kPrinted, "cuBLAS operands were not checked: they are in memory, or of a type, that is not tracked", "")
CUDAGUARD_GAP(kStaticCublas, "static-cublas", kPrinted, "modules have cuBLAS linked statically, so their calls' operands were not checked", "link with -lcublas instead")
// clang-format on
