// stack_depot_test.cc expects these calls on lines 4, 6 and 8.
typedef unsigned (*Capture)(void);

static inline __attribute__((always_inline)) unsigned INLINED(Capture call) { return call(); }

static unsigned Hidden(Capture call) { return INLINED(call); }

unsigned Exported(Capture call) { return Hidden(call); }
