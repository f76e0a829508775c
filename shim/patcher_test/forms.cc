#include "shim/patcher_test/forms.h"

#include "base/patcher_test.h"

namespace cudaguard::patcher_test {
namespace {

// `at` is the byte offset of word t + shift, and `own` that of word t.
constexpr char kHead[] = R"((.param .u64 pa, .param .u64 pb, .param .u64 ptable, .param .u64 pout,
  .param .u32 pshift) {
.reg .b64 a, b, table, out, at, own, p; .reg .b32 t, shift, v, s, x; .reg .pred odd;
ld.param.u64 a, [pa]; ld.param.u64 b, [pb]; ld.param.u64 table, [ptable];
ld.param.u64 out, [pout]; ld.param.u32 shift, [pshift];
mov.u32 t, %tid.x; add.u32 x, t, shift; mul.wide.u32 at, x, 4; mul.wide.u32 own, t, 4;
mov.u32 s, tile; mad.lo.u32 s, t, 4, s;
)";
constexpr char kTail[] = "\nadd.u64 out, out, own; st.global.u32 [out], v; ret;\n}\n";
constexpr char kLoad[] = "add.u64 p, a, at; ld.global.u32 v, [p];";

struct Form {
  const char* name;
  const char* body;
  bool needs_registers = false;
  int least_sm = 0;
};

constexpr Form kForms[] = {
    {"load", kLoad},
    {"store", "add.u64 p, b, at; mov.u32 v, t; st.global.u32 [p], x;"},
    {"offset",
     "min.u32 x, t, 248; add.u32 x, x, shift; mul.wide.u32 at, x, 4; add.u64 p, a, at;"
     "ld.global.u32 v, [p+4]; sub.u32 v, v, x; add.u32 v, v, t; sub.u32 v, v, 1;"},
    {"choice",
     "and.b32 x, t, 1; setp.ne.u32 odd, x, 0; selp.b64 p, a, b, odd; add.u64 p, p, at;"
     "ld.global.u32 v, [p];"},
    {"loaded", "ld.global.u64 p, [table]; add.u64 p, p, at; ld.u32 v, [p];", true},
    {"loaded_offset",
     "ld.global.u64 p, [table]; sub.u32 x, 249, t; sub.u32 x, x, shift; mul.wide.s32 at, x, -4;"
     "add.u64 p, p, at; ld.u32 v, [p+996];",
     true},
    {"atomic", "add.u64 p, b, at; shr.u32 x, shift, 1; atom.global.add.u32 v, [p], x;"},
    {"shared", "st.shared.u32 [s], t; bar.sync 0; mad.lo.u32 s, shift, 4, s; ld.shared.u32 v, [s];",
     true},
    {"framed_shared",
     ".local .u32 frame[8]; mov.u64 p, frame; and.b64 b, own, 28; add.u64 p, p, b;"
     "st.local.u32 [p], t; st.shared.u32 [s], t; bar.sync 0; mad.lo.u32 s, shift, 4, s;"
     "ld.shared.u32 v, [s]; and.b64 b, at, 28; mov.u64 p, frame; add.u64 p, p, b;"
     "ld.local.u32 x, [p]; and.b32 v, v, x;",
     true},
    {"framed",
     ".local .u32 frame[8]; mov.u64 p, frame; and.b64 b, own, 28; add.u64 p, p, b;"
     "st.local.u32 [p], t; and.b64 b, at, 28; mov.u64 p, frame; add.u64 p, p, b;"
     "ld.local.u32 x, [p]; add.u64 p, a, at; ld.global.u32 v, [p]; and.b32 v, v, x;",
     true},
    {"copy",
     "add.u64 p, a, at; cp.async.ca.shared.global [s], [p], 4; cp.async.wait_all;"
     "ld.shared.u32 v, [s];",
     false, 80},
    {"denied",
     "mul.wide.u32 p, shift, 0x1000000; add.u64 p, p, own; add.u64 p, p, a; ld.global.u32 v, [p];",
     true},
};

}  // namespace

Forms FormsFor(int sm) {
  Forms forms{std::string(".version 7.0\n.target sm_") + (sm >= 80 ? "80" : "75") +
              "\n.address_size 64\n.extern .shared .align 4 .u32 tile[];\n"};
  const auto add = [&](const std::string& name, const char* body) {
    forms.ptx += ".visible .entry " + name + kHead + body + kTail;
    forms.kernels.push_back(name);
  };
  add(kUnpatchedKernel, kLoad);
  for (const Form& form : kForms) {
    if (sm < form.least_sm) continue;
    const std::string name = std::string("form_") + form.name;
    add(name, form.body);
    add(name + kWithoutPredicates, form.body);
    if (!form.needs_registers) continue;
    add(name + kWithoutRegisters, form.body);
    add(name + kWithoutRegisters + kWithoutPredicates, form.body);
  }
  return forms;
}

}  // namespace cudaguard::patcher_test
