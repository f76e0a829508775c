#include "shim/arch/x86_64/switch_stack.h"

// The frame pointer leads unwinders back to the old stack.
// clang-format off
asm(R"(
  .pushsection .text
  .globl cudaguard_call_on_stack
  .hidden cudaguard_call_on_stack
  .type cudaguard_call_on_stack, @function
  cudaguard_call_on_stack:
    .cfi_startproc
    endbr64
    pushq %rbp
    .cfi_adjust_cfa_offset 8
    .cfi_offset %rbp, -16
    movq %rsp, %rbp
    .cfi_def_cfa_register %rbp
    movq %rdx, %rsp
    call *%rsi
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
  .size cudaguard_call_on_stack, . - cudaguard_call_on_stack
  .popsection
)");
// clang-format on
