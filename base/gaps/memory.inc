// Gaps in guards, canaries and the quarantine.
// clang-format off
CUDAGUARD_GAP(kCanariesUnreadable, "canaries-unreadable", kPrinted, "canaries were not checked, because copying them failed", "")
CUDAGUARD_GAP(kFreedButMapped, "freed-but-mapped", kJsonOnly, "freed allocations stayed mapped to save time, so a late use by a kernel without inline checks would not fault", "")
CUDAGUARD_GAP(kIpcExport, "ipc-export", kJsonOnly, "allocations were shared by IPC; only a process that also runs under cudaguard can open them, unless this one runs with allocator=native", "")
CUDAGUARD_GAP(kNativeAllocations, "native-allocations", kPrinted, "allocations have canaries but no guard, because $0", "")
CUDAGUARD_GAP(kOversizedSlots, "oversized-slots", kJsonOnly, "arrays reused a larger slot to save time, so the guard before their start was further away", "")
CUDAGUARD_GAP(kPackedAllocations, "packed-allocations", kJsonOnly, "small allocations past guard_budget share pages, so kernels without inline checks meet canaries there but no guard", "")
CUDAGUARD_GAP(kQuarantineEmptied, "quarantine-emptied", kPrinted, "freed allocations left the quarantine early because memory ran short, so a late use of them would be missed", "")
CUDAGUARD_GAP(kUnguardedMemory, "unguarded-memory", kPrinted, "launches without inline checks were given pooled, stream-ordered, managed, host or self-mapped memory, which has no guards or canaries", "")
// clang-format on
