#include "shim/preload/stubs.h"

#include <dlfcn.h>

#include <cstring>

// clang-format off
asm(R"(
  .macro stub symbol, name, version, resolve, section
    .pushsection .rodata
    .Lname\@: .asciz "\name"
    .Lversion\@: .asciz "\version"
    .popsection
    .pushsection \section, "aw"
    .balign 8
    .Lstub\@: .quad cudaguard_trampoline, .Lname\@, .Lversion\@, \resolve, .Lentry\@
    .popsection
    .pushsection .text
    .globl \symbol
    .type \symbol, @function
    .balign 16
    \symbol:
    .Lentry\@:
      endbr64
      leaq .Lstub\@(%rip), %r11
      jmp *(%r11)
    .size \symbol, . - \symbol
    .popsection
  .endm

  # The version is hidden, so only linked callers bind to it and dlsym cannot mistake it for the
  # real library.
  .macro export name, version
    stub \name\().\version, \name, \version, cudaguard_bind, cudaguard_exports
    .symver \name\().\version, \name@\version, remove
  .endm

  .macro intercept name, resolve
    stub \name, \name, none, \resolve, .data
  .endm

  .pushsection .text
  .type cudaguard_trampoline, @function
  cudaguard_trampoline:
    .cfi_startproc
    endbr64
    .irp register, rax, rdi, rsi, rdx, rcx, r8, r9
      pushq %\register
      .cfi_adjust_cfa_offset 8
    .endr
    subq $128, %rsp
    .cfi_adjust_cfa_offset 128
    .irp index, 0, 1, 2, 3, 4, 5, 6, 7
      movups %xmm\index, 16 * \index(%rsp)
    .endr
    movq %rsi, %rdx
    movq %rdi, %rsi
    movq %r11, %rdi
    call *24(%r11)
    movq %rax, %r11
    .irp index, 0, 1, 2, 3, 4, 5, 6, 7
      movups 16 * \index(%rsp), %xmm\index
    .endr
    addq $128, %rsp
    .cfi_adjust_cfa_offset -128
    .irp register, r9, r8, rcx, rdx, rsi, rdi, rax
      popq %\register
      .cfi_adjust_cfa_offset -8
    .endr
    jmp *%r11
    .cfi_endproc
  .size cudaguard_trampoline, . - cudaguard_trampoline
  .popsection

  intercept dlsym, cudaguard_before_dlsym
  intercept dlopen, cudaguard_before_dlopen
)"
#define CUDAGUARD_EXPORT(name, version) "export " #name ", " version "\n"
#include "shim/exports.inc"
);
// clang-format on

namespace cudaguard::preload {

extern const Stub kFirstExport[] asm("__start_cudaguard_exports");
extern const Stub kEndOfExports[] asm("__stop_cudaguard_exports");

void* UnversionedStub(const char* name) {
  if (std::strcmp(name, "dlsym") == 0) return reinterpret_cast<void*>(&dlsym);
  for (const Stub* stub = kFirstExport; stub != kEndOfExports; ++stub) {
    if (std::strcmp(stub->name, name) == 0 && std::strcmp(stub->version, "CUDAGUARD") == 0)
      return stub->entry;
  }
  return nullptr;
}

bool IsExported(const char* name) {
  for (const Stub* stub = kFirstExport; stub != kEndOfExports; ++stub) {
    if (stub->name[0] == name[0] && std::strcmp(stub->name, name) == 0) return true;
  }
  return false;
}

}  // namespace cudaguard::preload
