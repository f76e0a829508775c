#include "instrument/ptx/control_flow.h"

#include <utility>

#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

constexpr size_t kNone = ~size_t{0};

bool EndsBlock(const Statement& statement) {
  return statement.Is("bra") || statement.Is("brx") || statement.Is("ret") || statement.Is("exit");
}

std::vector<Block> Split(const std::vector<Statement>& body) {
  std::vector<Block> blocks;
  for (size_t i = 0; i < body.size(); ++i) {
    const bool is_target =
        body[i].kind == Statement::kLabel && (i == 0 || body[i - 1].kind != Statement::kLabel);
    if (i == 0 || is_target || EndsBlock(body[i - 1])) blocks.push_back({.begin = i});
    blocks.back().end = i + 1;
  }
  return blocks;
}

void Connect(const std::vector<Statement>& body, std::vector<Block>& blocks) {
  NameMap<size_t> block_of_label;
  NameMap<const Statement*> target_lists;
  for (size_t b = 0; b < blocks.size(); ++b) {
    for (size_t i = blocks[b].begin; i < blocks[b].end; ++i) {
      if (body[i].kind == Statement::kLabel) block_of_label[body[i].label] = b;
      if (body[i].opcode == ".branchtargets") target_lists[body[i].label] = &body[i];
    }
  }
  for (size_t b = 0; b < blocks.size(); ++b) {
    const auto add_edge = [&](const Operand& target) {
      const auto it = block_of_label.find(target.text);
      if (it == block_of_label.end()) throw Unsupported("its PTX branches to an unknown label");
      blocks[it->second].predecessors.push_back(b);
    };
    const Statement& last = body[blocks[b].end - 1];
    if ((last.Is("bra") || last.Is("brx")) && !last.operands.empty()) {
      if (const auto list = target_lists.find(last.operands.back().text);
          list != target_lists.end()) {
        for (const Operand& target : list->second->operands) add_edge(target);
      } else {
        add_edge(last.operands.back());
      }
    }
    if (b + 1 < blocks.size() && (!EndsBlock(last) || last.guard != kNoReg)) {
      blocks[b + 1].predecessors.push_back(b);
    }
  }
}

// Walks back from each register's uses, so the work is the size of the result. Returns which
// registers are live at the entry.
std::vector<bool> FindLiveRegisters(const Function& function, std::vector<Block>& blocks) {
  const size_t count = function.registers.size();
  std::vector<absl::InlinedVector<size_t, 1>> read_in(count), written_in(count);
  for (size_t b = 0; b < blocks.size(); ++b) {
    const auto ends_with_this = [b](const auto& list) { return !list.empty() && list.back() == b; };
    for (size_t i = blocks[b].begin; i < blocks[b].end; ++i) {
      const Statement& statement = function.body[i];
      ForEachUse(statement, [&](Reg reg) {
        if (!ends_with_this(written_in[reg]) && !ends_with_this(read_in[reg]))
          read_in[reg].push_back(b);
      });
      if (statement.guard != kNoReg) continue;
      ForEachDefinition(statement, [&](Reg reg) {
        if (!ends_with_this(written_in[reg])) written_in[reg].push_back(b);
      });
    }
  }
  std::vector<bool> at_entry(count);
  std::vector<size_t> stops_at(blocks.size(), kNone), pending;
  for (size_t reg = 0; reg < count; ++reg) {
    // Never written for certain, it would seem live in every block from the entry on.
    at_entry[reg] = written_in[reg].empty();
    if (at_entry[reg]) continue;
    for (const size_t b : written_in[reg]) stops_at[b] = reg;
    for (const size_t b : read_in[reg]) stops_at[b] = reg;
    pending.assign(read_in[reg].begin(), read_in[reg].end());
    while (!pending.empty()) {
      const size_t b = pending.back();
      pending.pop_back();
      if (b == 0) at_entry[reg] = true;
      for (const size_t before : blocks[b].predecessors) {
        std::vector<Reg>& live = blocks[before].live_out;
        if (live.empty() || live.back() != static_cast<Reg>(reg))
          live.push_back(static_cast<Reg>(reg));
        if (std::exchange(stops_at[before], reg) != reg) pending.push_back(before);
      }
    }
  }
  return at_entry;
}

}  // namespace

std::vector<Block> FindBlocks(const Function& function) {
  std::vector<Block> blocks = Split(function.body);
  Connect(function.body, blocks);
  FindLiveRegisters(function, blocks);
  return blocks;
}

std::vector<int> LoopDepths(const Function& function) {
  std::vector<int> depths(function.body.size() + 1);
  NameMap<size_t> labels;
  for (size_t i = 0; i < function.body.size(); ++i) {
    const Statement& statement = function.body[i];
    if (statement.kind == Statement::kLabel) labels[statement.label] = i;
    if (!statement.Is("bra") || !labels.contains(statement.operands[0].text)) continue;
    ++depths[labels[statement.operands[0].text]];
    --depths[i];
  }
  for (size_t i = 1; i < depths.size(); ++i) depths[i] += depths[i - 1];
  return depths;
}

std::vector<bool> LiveAtEntry(const Function& function) {
  std::vector<Block> blocks = Split(function.body);
  Connect(function.body, blocks);
  return FindLiveRegisters(function, blocks);
}

}  // namespace cudaguard::instrument
