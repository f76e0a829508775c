#include "instrument/sass/refill_routine.h"

#include <cstddef>

#include "instrument/device/table_layout.h"
#include "instrument/sass/table_search.h"

namespace cudaguard::instrument::sass {

void WriteRefillRoutine(const RoutineSetting& setting, Assembler& out) {
  using enum Width;
  constexpr int kFound = TableSearch::kFound, kNoBorrow = 0, kUnknown = 1;
  const TableSearch search(setting);
  const int request = setting.query + 1;
  const int lowest = setting.quad, highest = setting.quad + 2, freed_at = setting.pairs[2];
  const int word = setting.pairs[3], top = setting.pairs[3] + 1;

  PrepareTableSearch(setting, out);
  out.LoadLocal(search.address, kStackPointer, kAddressSpill, k64);
  WriteTableSearch(setting, out);
  // Nothing is known against memory outside the table, such as the thread's own stack.
  out.BitAnd(lowest, search.address, Number(-kPageBytes));
  out.Move(lowest + 1, Register(search.address + 1));
  out.AddToPair(highest, lowest, kPageBytes, kNoBorrow);
  out.Add(word, search.address + 1, Number(-1));
  out.Test(kUnknown, word, Compare::kLess, Number(kUpperHalves - 1), And(kFound + kNot));
  out.If(kFound).LoadGlobal(lowest, search.node, offsetof(TableNode, begin), k64);
  out.Overlap();
  out.If(kFound).LoadGlobal(highest, search.node, offsetof(TableNode, end), k64);
  out.Overlap();
  out.If(kFound).LoadGlobal(freed_at, search.node, offsetof(TableNode, freed_at), k64);
  out.TestPair(kFound, freed_at, Compare::kEqual, Register(kZero), And(kFound));
  out.If(kUnknown).SetPredicate(kFound, kTrue);
  out.BitAnd(word, request, Number(0xff));
  out.Subtract(highest, highest, Register(word), kNoBorrow);
  out.AddWithCarry(highest + 1, highest + 1, Number(-1), kNoBorrow);
  out.ShiftRight(word, request, Number(8));
  out.MoveStackTop(top);
  out.MultiplyAdd(word, word, CacheOffset(0, 1), top);
  out.If(kFound).StoreLocal(word, setting.caches, lowest, k64);
  out.Overlap();
  out.If(kFound).StoreLocal(word, setting.caches + 8, highest, k64);
  out.LoadLocal(setting.quad, kStackPointer, kPredicateSpill, k32);
  RestoreRegisters(setting, out);
  out.Move(request, Register(kZero));
  out.Return(setting.query);
}

}  // namespace cudaguard::instrument::sass
