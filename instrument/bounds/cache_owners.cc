#include "instrument/bounds/cache_owners.h"

#include <algorithm>

namespace cudaguard::instrument {

CacheOwners::CacheOwners(const Function& function, const Values& values,
                         const Provenance& provenance)
    : function_(function), values_(values), provenance_(provenance) {
  int calls = 0;
  for (const Statement& statement : function.body) {
    calls_before_.push_back(calls);
    calls += statement.Is("call") ? 1 : 0;
  }
}

Reg CacheOwners::SharedBy(Reg owner) {
  const auto [entry, is_new] = chosen_.try_emplace(owner, owner);
  if (is_new && owner != kNoReg) entry->second = Choose(owner);
  return entry->second;
}

Reg CacheOwners::Choose(Reg owner) {
  const Statement* load = values_.OnlyDefinition(Operand::Of(owner));
  if (load == nullptr || !load->Is("ld") || load->Has("param") || load->operands.size() != 2 ||
      load->operands[1].kind != Operand::kAddress)
    return owner;
  const Operand& address = load->operands[1];
  const std::vector<Operand>& lanes = load->operands[0].elements;
  const int64_t lane = std::ranges::find(lanes, owner, &Operand::reg) - lanes.begin();
  const std::optional<Range> place = values_.RangeOf(address.elements[0]);
  if (place && place->variable != nullptr && place->low == place->high) {
    const Source same_word = {Origin::kVariable, place->variable,
                              place->low + address.value + 8 * lane, -1};
    return by_turn_.try_emplace({same_word, 0}, owner).first->second;
  }
  // The first such load after one call is likely to do what the first after another did.
  const Origin from = provenance_.OriginOf(address.elements[0]);
  const Source source = {
      from.kind, from.variable,
      from.kind == Origin::kLookup ? SharedBy(from.owner) : static_cast<int64_t>(from.begin), lane};
  const int turn = loads_since_call_[{source, calls_before_[load - function_.body.data()]}]++;
  return by_turn_.try_emplace({source, turn}, owner).first->second;
}

}  // namespace cudaguard::instrument
