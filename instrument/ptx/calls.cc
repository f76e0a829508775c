#include "instrument/ptx/calls.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "instrument/ptx/parser.h"

namespace cudaguard::instrument {
namespace {

bool Names(const Statement& statement, size_t operand, absl::string_view parameter) {
  return statement.Has("param") && statement.operands.size() == 2 &&
         statement.operands[operand].kind == Operand::kAddress &&
         statement.operands[operand].elements[0].text == parameter;
}

}  // namespace

absl::string_view CalleeOf(const Statement& statement) {
  if (!statement.Is("call")) return "";
  const auto callee = std::ranges::find_if(
      statement.operands, [](const Operand& operand) { return operand.kind != Operand::kList; });
  return callee != statement.operands.end() && callee->kind == Operand::kSymbol ? callee->text : "";
}

CallSequence SequenceOf(const Function& function, size_t call) {
  const std::vector<Statement>& body = function.body;
  const Operand &results = body[call].operands.front(), &arguments = body[call].operands.back();
  CallSequence sequence = {.begin = call, .end = call + 1};
  while (sequence.begin > 0) {
    const Statement& before = body[sequence.begin - 1];
    if (before.kind != Statement::kDirective && !(before.Is("st") && before.Has("param"))) break;
    --sequence.begin;
    if (!arguments.elements.empty() && Names(before, 0, arguments.elements[0].text))
      sequence.first_argument = &before;
  }
  if (!results.elements.empty() && sequence.end < body.size() &&
      Names(body[sequence.end], 1, results.elements[0].text))
    sequence.result = body[sequence.end++].operands[0].reg;
  return sequence;
}

void Insert(const std::vector<Insertion>& insertions, Function& function, Module& module) {
  if (insertions.empty()) return;
  std::string text;
  auto next = insertions.begin();
  for (size_t i = 0; i <= function.body.size(); ++i) {
    for (; next != insertions.end() && next->at == i; ++next) text += next->text;
    if (i < function.body.size()) absl::StrAppend(&text, kReadyStatement, "\n");
  }
  ParseBody(std::move(text), std::move(function.body), module, function);
  int location = -1;
  for (auto statement = function.body.rbegin(); statement != function.body.rend(); ++statement) {
    if (statement->location < 0) statement->location = location;
    location = statement->location;
  }
}

}  // namespace cudaguard::instrument
