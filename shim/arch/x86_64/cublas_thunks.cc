#include "shim/cublas_thunks.h"

#include <atomic>
#include <tuple>

// Enough for every symbol of five libraries.
#define CUDAGUARD_THUNK_COUNT 4096
#define CUDAGUARD_QUOTE(text) #text
#define CUDAGUARD_TEXT(macro) CUDAGUARD_QUOTE(macro)

// Each thunk is 16 bytes and puts its number in r11. The common part builds a RawCall.
// clang-format off
asm(R"(
  .pushsection .text
  .balign 16
  .hidden cudaguard_cublas_thunks
  .globl cudaguard_cublas_thunks
  .type cudaguard_cublas_thunks, @function
cudaguard_cublas_thunks:
  .cfi_startproc
  .set .Lnumber, 0
  .rept )" CUDAGUARD_TEXT(CUDAGUARD_THUNK_COUNT) R"(
  endbr64
  movl $.Lnumber, %r11d
  jmp .Lcommon
  .balign 16
  .set .Lnumber, .Lnumber + 1
  .endr
.Lcommon:
  subq $104, %rsp
  .cfi_adjust_cfa_offset 104
  movq %rdi, 0(%rsp)
  movq %rsi, 8(%rsp)
  movq %rdx, 16(%rsp)
  movq %rcx, 24(%rsp)
  movq %r8, 32(%rsp)
  movq %r9, 40(%rsp)
  movq %xmm0, 48(%rsp)
  movq %xmm1, 56(%rsp)
  movq %xmm2, 64(%rsp)
  movq %xmm3, 72(%rsp)
  leaq 112(%rsp), %rax
  movq %rax, 80(%rsp)
  movl %r11d, %edi
  movq %rsp, %rsi
  call cudaguard_cublas_dispatch
  movq 48(%rsp), %xmm0
  movq 56(%rsp), %xmm1
  movq 88(%rsp), %rax
  addq $104, %rsp
  .cfi_adjust_cfa_offset -104
  ret
  .cfi_endproc
  .size cudaguard_cublas_thunks, . - cudaguard_cublas_thunks
  .popsection
)");
// clang-format on

namespace cudaguard {
namespace {

constexpr size_t kThunkBytes = 16;
static_assert(offsetof(RawCall, floats) == 48 && offsetof(RawCall, stack) == 80 &&
              offsetof(RawCall, result) == 88 && sizeof(RawCall) == 96);

struct Target {
  RawHandler handler;
  const void* context;
};
Target targets[CUDAGUARD_THUNK_COUNT];
std::atomic<size_t> thunks_taken{0};

struct FloatingPointResult {
  double first, second;
};

// The caller owns the stack arguments, so passing more than `function` takes is harmless.
template <typename Result>
Result Invoke(void* function, const std::array<double, 4>& floats,
              const std::array<uint64_t, 24>& words) {
  return std::apply(
      [&](auto... word) {
        using Function = Result (*)(double, double, double, double, decltype(word)...);
        return reinterpret_cast<Function>(function)(floats[0], floats[1], floats[2], floats[3],
                                                    word...);
      },
      words);
}

}  // namespace

extern "C" {
[[gnu::visibility("hidden")]] extern char cudaguard_cublas_thunks[];

[[gnu::used, gnu::visibility("hidden")]] void cudaguard_cublas_dispatch(uint32_t number,
                                                                        RawCall* call) {
  targets[number].handler(targets[number].context, *call);
}
}

void RawCall::Forward(void* function, const std::array<uint64_t, 24>& words,
                      bool returns_floating_point) {
  if (returns_floating_point) {
    const auto [first, second] = Invoke<FloatingPointResult>(function, floats, words);
    floats = {first, second};
  } else {
    result = Invoke<uint64_t>(function, floats, words);
  }
}

void* NewThunk(RawHandler handler, const void* context) {
  const size_t number = thunks_taken.fetch_add(1);
  if (number >= CUDAGUARD_THUNK_COUNT) return nullptr;
  targets[number] = {handler, context};
  return cudaguard_cublas_thunks + number * kThunkBytes;
}

}  // namespace cudaguard
