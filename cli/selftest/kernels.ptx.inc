// The self-test's kernels. They are PTX for an old target, so that every driver can compile them.
// clang-format off
R"ptx(
.version 6.0
.target sm_50
.address_size 64

// Counts a wrong word in the Mismatches at `log`, and keeps the first.
.func record(.reg .b64 log, .reg .b64 place, .reg .b64 expected, .reg .b64 found) {
  .reg .b64 before;
  .reg .pred first;
  atom.global.add.u64 before, [log], 1;
  setp.eq.u64 first, before, 0;
  @first st.global.u64 [log + 8], place;
  @first st.global.u64 [log + 16], expected;
  @first st.global.u64 [log + 24], found;
  ret;
}

// One thread for each pair of words. A word holds (its address & mask) ^ pattern.
// Steps: 1 checks for the old pattern, 2 writes the new one, 4 starts from the top.
.visible .entry sweep(.param .u64 base_, .param .u64 mask_, .param .u64 old_, .param .u64 new_,
                      .param .u32 steps_, .param .u64 log_) {
  .reg .b64 base, mask, pattern, log, at, next, own<2>, want<2>, found<2>;
  .reg .b32 steps, step, pair, last, block, width, thread;
  .reg .pred p;
  ld.param.u64 base, [base_];
  ld.param.u64 mask, [mask_];
  ld.param.u32 steps, [steps_];
  ld.param.u64 log, [log_];
  mov.u32 block, %ctaid.x;
  mov.u32 width, %ntid.x;
  mov.u32 thread, %tid.x;
  mov.u32 last, %nctaid.x;
  sub.u32 last, last, 1;
  and.b32 step, steps, 4;
  setp.ne.u32 p, step, 0;
  @p sub.u32 block, last, block;
  mad.lo.u32 pair, block, width, thread;
  mad.wide.u32 at, pair, 16, base;
  add.u64 next, at, 8;
  and.b64 own0, at, mask;
  and.b64 own1, next, mask;

  and.b32 step, steps, 1;
  setp.eq.u32 p, step, 0;
  @p bra WRITE;
  ld.param.u64 pattern, [old_];
  xor.b64 want0, own0, pattern;
  xor.b64 want1, own1, pattern;
  ld.global.cg.v2.u64 {found0, found1}, [at];
  setp.ne.u64 p, found0, want0;
  @p call record, (log, at, want0, found0);
  setp.ne.u64 p, found1, want1;
  @p call record, (log, next, want1, found1);
WRITE:
  and.b32 step, steps, 2;
  setp.eq.u32 p, step, 0;
  @p ret;
  ld.param.u64 pattern, [new_];
  xor.b64 want0, own0, pattern;
  xor.b64 want1, own1, pattern;
  st.global.v2.u64 [at], {want0, want1};
  ret;
}

.extern .shared .align 8 .b8 scratch[];

// Fills the block's shared memory with offset ^ pattern, and has other threads read it back.
.visible .entry shared_sweep(.param .u32 bytes_, .param .u64 pattern_, .param .u64 log_) {
  .reg .b64 pattern, log, want, found, multiprocessor;
  .reg .b32 bytes, start, stride, offset, at, id;
  .reg .pred p;
  ld.param.u32 bytes, [bytes_];
  ld.param.u64 pattern, [pattern_];
  ld.param.u64 log, [log_];
  mov.u32 start, scratch;
  mov.u32 stride, %ntid.x;
  shl.b32 stride, stride, 3;
  mov.u32 offset, %tid.x;
  shl.b32 offset, offset, 3;
FILL:
  cvt.u64.u32 want, offset;
  xor.b64 want, want, pattern;
  add.u32 at, start, offset;
  st.volatile.shared.u64 [at], want;
  add.u32 offset, offset, stride;
  setp.lt.u32 p, offset, bytes;
  @p bra FILL;
  bar.sync 0;

  mov.u32 id, %smid;
  cvt.u64.u32 multiprocessor, id;
  mov.u32 offset, %tid.x;
  mad.lo.s32 offset, offset, -8, bytes;
  sub.s32 offset, offset, 8;
CHECK:
  cvt.u64.u32 want, offset;
  xor.b64 want, want, pattern;
  add.u32 at, start, offset;
  ld.volatile.shared.u64 found, [at];
  setp.ne.u64 p, found, want;
  @p call record, (log, multiprocessor, want, found);
  sub.s32 offset, offset, stride;
  setp.ge.s32 p, offset, 0;
  @p bra CHECK;
  ret;
}

// Every block does the same integer, float, double and special-function arithmetic, and adds a
// digest of it to its own BlockResult.
.visible .entry compute(.param .u32 seed_, .param .u32 rounds_, .param .u64 results_) {
  .reg .b64 results, at, bits;
  .reg .b32 state, rounds, block, word, high;
  .reg .f32 single, special;
  .reg .f64 wide;
  .reg .pred p;
  ld.param.u32 state, [seed_];
  ld.param.u32 rounds, [rounds_];
  ld.param.u64 results, [results_];
  mov.u32 word, %tid.x;
  add.u32 state, state, word;
ROUND:
  mad.lo.u32 state, state, 1664525, 1013904223;
  cvt.rn.f32.u32 single, state;
  fma.rn.f32 single, single, 0f2F800000, 0f3F9E0652;
  rsqrt.approx.f32 special, single;
  ex2.approx.f32 special, special;
  cvt.f64.f32 wide, special;
  fma.rn.f64 wide, wide, wide, wide;
  mov.b64 bits, wide;
  mov.b64 {word, high}, bits;
  xor.b32 word, word, high;
  shf.l.wrap.b32 state, state, state, 13;
  add.u32 state, state, word;
  sub.u32 rounds, rounds, 1;
  setp.ne.u32 p, rounds, 0;
  @p bra ROUND;
  mov.u32 block, %ctaid.x;
  mad.wide.u32 at, block, 8, results;
  red.global.add.u32 [at], state;
  mov.u32 word, %smid;
  st.global.u32 [at + 4], word;
  ret;
}
)ptx"
// clang-format on
