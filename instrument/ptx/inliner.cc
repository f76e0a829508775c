#include "instrument/ptx/inliner.h"

#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "instrument/ptx/branches.h"
#include "instrument/ptx/effects.h"

namespace cudaguard::instrument {
namespace {

constexpr size_t kMostInlinedStatements = 48;
// Each round goes one call deeper.
constexpr int kRounds = 3;

// The name of the parameter, if the statement sets or reads all of one.
absl::string_view MovedParameter(const Function& function, const Statement& statement) {
  const bool stores = statement.Is("st");
  if ((!stores && !statement.Is("ld")) || !statement.Has("param") || statement.operands.size() != 2)
    return {};
  const Operand &data = statement.operands[stores], &place = statement.operands[!stores];
  const int bits = TypeBits(statement.type());
  const bool is_literal = data.kind == Operand::kInteger || absl::StartsWith(data.text, "0");
  const bool fits =
      is_literal || (data.IsPlainRegister() && function.registers[data.reg].bits == bits);
  const bool is_whole =
      fits && (bits == 32 || bits == 64) && place.kind == Operand::kAddress && place.value == 0;
  return is_whole && place.elements[0].kind == Operand::kSymbol ? place.elements[0].text : "";
}

const Variable* FindParameter(const Function& function, absl::string_view name) {
  for (const auto* list : {&function.signature.results, &function.signature.parameters}) {
    const auto found = std::ranges::find(*list, name, &Variable::name);
    if (found != list->end()) return &*found;
  }
  return nullptr;
}

bool IsSmall(const Function& function) {
  const std::vector<Statement>& body = function.body;
  if (function.is_kernel || body.empty() || body.size() > kMostInlinedStatements ||
      !body.back().Is("ret") || body.back().guard != kNoReg || !function.variables.empty() ||
      std::ranges::any_of(function.registers, &Register::is_parameter)) {
    return false;
  }
  return std::all_of(body.begin(), body.end() - 1, [&](const Statement& statement) {
    if (const Variable* parameter = FindParameter(function, MovedParameter(function, statement))) {
      return static_cast<int>(parameter->size) * 8 == TypeBits(statement.type());
    }
    return EffectOf(statement) < Effect::kWarpWide && !statement.Has("param") &&
           std::ranges::none_of(statement.operands, [&](const Operand& operand) {
             return FindParameter(function, operand.text) != nullptr;
           });
  });
}

void Renumber(std::vector<Operand>& operands, Reg first) {
  for (Operand& operand : operands) {
    if (operand.kind == Operand::kRegister) operand.reg += first;
    Renumber(operand.elements, first);
  }
}

// Turns the load or store of a parameter into a copy from or to `holder`.
void UseRegister(Statement& statement, Reg holder) {
  const Operand held = Operand::Of(holder);
  statement.operands[statement.Is("ld") ? 1 : 0] = held;
  statement.opcode = TypeBits(statement.type()) == 32 ? "mov.b32" : "mov.b64";
}

class CallInliner {
 public:
  CallInliner(Function& caller, const NameMap<Function>& small) : caller_(caller), small_(small) {}

  void Run() {
    for (size_t i = 0; i < caller_.body.size(); ++i) {
      Statement& statement = caller_.body[i];
      if (!statement.Is("call") || !TryToInline(i)) body_.push_back(std::move(statement));
    }
    caller_.body = std::move(body_);
  }

 private:
  bool TryToInline(size_t index) {
    const Statement& call = caller_.body[index];
    if (call.operands.size() < 2 || call.guard != kNoReg) return false;
    const bool has_result = call.operands[0].kind == Operand::kList;
    const auto found = small_.find(call.operands[has_result].text);
    if (found == small_.end()) return false;
    const Function& callee = found->second;
    const std::vector<Operand>& arguments = call.operands.back().elements;
    if (arguments.size() != callee.signature.parameters.size() ||
        callee.signature.results.size() != has_result)
      return false;

    // The caller's own statement for each of the callee's parameters.
    std::vector<std::pair<const Variable*, Statement*>> moves;
    const auto match = [&](const Variable& parameter, const Operand& passed, Statement& move) {
      if (passed.text.empty() || MovedParameter(caller_, move) != passed.text ||
          TypeBits(move.type()) != static_cast<int>(parameter.size) * 8) {
        return false;
      }
      moves.emplace_back(&parameter, &move);
      return true;
    };
    size_t position = body_.size();
    for (size_t i = arguments.size(); i-- > 0;) {
      while (position > 0 && body_[position - 1].kind == Statement::kDirective) --position;
      if (position == 0 || !match(callee.signature.parameters[i], arguments[i], body_[--position]))
        return false;
    }
    if (has_result && (call.operands[0].elements.empty() || index + 1 == caller_.body.size() ||
                       !match(callee.signature.results[0], call.operands[0].elements[0],
                              caller_.body[index + 1]))) {
      return false;
    }
    NameMap<Reg> holders;
    for (const auto& [parameter, move] : moves) {
      holders[parameter->name] = caller_.AddRegister(parameter->size == 4 ? ".b32" : ".b64");
      UseRegister(*move, holders[parameter->name]);
    }
    // The declarations of the arguments, which would keep the callee from being small itself.
    while (position > 0 && IsDeclaration(body_[position - 1])) --position;
    body_.erase(std::remove_if(body_.begin() + static_cast<ptrdiff_t>(position), body_.end(),
                               [&](const Statement& s) { return Declares(s, call); }),
                body_.end());
    AppendBody(callee, holders, call.location);
    return true;
  }

  static bool IsDeclaration(const Statement& statement) {
    return statement.kind == Statement::kDirective && statement.label.empty();
  }

  static bool Declares(const Statement& statement, const Statement& call) {
    const absl::string_view name =
        statement.opcode.substr(statement.opcode.find_last_of(" \t") + 1);
    return IsDeclaration(statement) && std::ranges::any_of(call.operands, [&](const Operand& list) {
             return std::ranges::count(list.elements, name, &Operand::text) != 0;
           });
  }

  void AppendBody(const Function& callee, const NameMap<Reg>& holders, int call_location) {
    const auto first_register = static_cast<Reg>(caller_.registers.size());
    for (const Register& reg : callee.registers) caller_.AddRegister(reg.type);
    // These have no source, and in PTX taken from a cubin they carry the lines of other functions.
    const bool is_builtin = absl::StartsWith(callee.name, "__");
    const int first_location = static_cast<int>(caller_.locations.size());
    for (Location location : callee.locations) {
      if (location.inlined_at < 0) location.function_label = callee.name;
      location.inlined_at =
          location.inlined_at < 0 ? call_location : location.inlined_at + first_location;
      caller_.locations.push_back(location);
    }
    for (Statement statement : std::span(callee.body).first(callee.body.size() - 1)) {
      const auto holder = holders.find(MovedParameter(callee, statement));
      Renumber(statement.operands, first_register);
      if (holder != holders.end()) UseRegister(statement, holder->second);
      if (statement.guard != kNoReg) statement.guard += first_register;
      statement.location = statement.location < 0 || is_builtin
                               ? call_location
                               : statement.location + first_location;
      body_.push_back(std::move(statement));
    }
  }

  Function& caller_;
  const NameMap<Function>& small_;
  std::vector<Statement> body_;
};

}  // namespace

void InlineSmallFunctions(Module& module) {
  std::vector<Function*> functions;
  for (auto& item : module.items) {
    if (Function* function = std::get_if<Function>(&item)) functions.push_back(function);
  }
  for (Function* function : functions) DropNeedlessLabels(*function);
  for (int round = 0; round < kRounds; ++round) {
    NameMap<Function> small;
    for (const Function* function : functions) {
      if (!IsSmall(*function)) continue;
      small[function->name] = *function;
      module.debug_strings[function->name] = std::string(function->name);
    }
    for (Function* function : functions) CallInliner(*function, small).Run();
  }
}

}  // namespace cudaguard::instrument
