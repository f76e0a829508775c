#include "tests/instrument/ptx/interpreter.h"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "instrument/ptx/lexer.h"
#include "instrument/ptx/parser.h"
#include "instrument/ptx/values.h"

namespace cudaguard::instrument {
namespace {

constexpr uint64_t kSharedWindow = uint64_t{1} << 47, kLocalWindow = kSharedWindow + (1 << 24);

uint64_t Mask(int bits) { return bits >= 64 ? ~uint64_t{0} : (uint64_t{1} << bits) - 1; }

uint64_t Extend(uint64_t value, absl::string_view type) {
  const int bits = TypeBits(type);
  value &= Mask(bits);
  return type[0] == 's' && value >> (bits - 1) ? value | ~Mask(bits) : value;
}

uint64_t WindowOf(const Statement& statement) {
  return statement.Has("shared") ? kSharedWindow : statement.Has("local") ? kLocalWindow : 0;
}

bool Compare(absl::string_view how, bool less, bool equal) {
  if (how == "eq" || how == "ne") return equal == (how == "eq");
  if (how == "lt" || how == "ge") return less == (how == "lt");
  return (less || equal) == (how == "le");
}

uint32_t ComputeFloat(absl::string_view name, uint32_t a, uint32_t b) {
  const auto x = std::bit_cast<float>(a), y = std::bit_cast<float>(b);
  if (name == "mul") return std::bit_cast<uint32_t>(x * y);
  if (name == "sub") return std::bit_cast<uint32_t>(x - y);
  throw std::runtime_error(absl::StrCat("cannot run ", name, ".f32"));
}

}  // namespace

class Interpreter::Activation {
 public:
  Activation(Interpreter& machine, const Function& function)
      : machine_(machine), function_(function), registers_(function.registers.size(), 0xdeadbeef) {
    for (size_t i = 0; i < function.body.size(); ++i) labels_[function.body[i].label] = i;
  }

  void Run() {
    for (size_t next = 0; next < function_.body.size();) {
      const Statement& statement = function_.body[next++];
      if (statement.kind != Statement::kInstruction) continue;
      if (statement.guard != kNoReg && (registers_[statement.guard] & 1) == statement.guard_negated)
        continue;
      ++machine_.steps;
      if (statement.Is("ret")) return;
      if (statement.Is("bra")) {
        next = labels_.at(statement.operands[0].text);
      } else if (statement.Is("call")) {
        Call(statement);
      } else if (statement.Is("ld") || statement.Is("st") || statement.Is("atom")) {
        Access(statement);
      } else if (statement.Is("cp")) {
        Copy(statement);
      } else if (statement.Is("activemask")) {
        Set(statement.operands[0], 1);
      } else if (!statement.Is("membar") && !statement.Is("bar")) {
        Set(statement.operands[0], Compute(statement));
      }
    }
  }

 private:
  uint64_t Get(const Operand& operand) const {
    if (operand.kind == Operand::kRegister)
      return registers_[operand.reg] ^ (operand.prefix == '!');
    if (operand.kind == Operand::kInteger) return operand.value;
    if (operand.text == "%tid.x") return machine_.thread;
    if (operand.text == "%dynamic_smem_size") return machine_.dynamic_shared_bytes;
    if (operand.text == "%total_smem_size")
      return machine_.shared_end_ - kSharedBase + machine_.dynamic_shared_bytes;
    if (operand.text[0] == '%') return 0;
    if (operand.text[0] == '0') return std::stoul(std::string(operand.text.substr(2)), nullptr, 16);
    return machine_.addresses_.at(operand.text) + operand.value;
  }

  void Set(const Operand& target, uint64_t value) {
    registers_.at(target.reg) = value & Mask(function_.registers[target.reg].bits);
  }

  void Call(const Statement& call) {
    const bool has_result = call.operands[0].kind == Operand::kList;
    const Function& callee = *machine_.functions_.at(call.operands[has_result].text);
    machine_.slow_path_calls += callee.name == "__cudaguard_judge";
    Activation inner(machine_, callee);
    const std::vector<Operand>& arguments = call.operands.back().elements;
    for (size_t i = 0, reg = 0; i < arguments.size(); ++i) {
      const Variable& parameter = callee.signature.parameters.at(i);
      if (parameter.space == "reg") {
        inner.registers_[reg++] = Get(arguments[i]);
      } else {
        inner.arguments_[parameter.name] = arguments_.at(arguments[i].text);
      }
    }
    inner.Run();
    if (has_result) {
      arguments_[call.operands[0].elements[0].text] =
          inner.arguments_.at(callee.signature.results[0].name);
    }
  }

  uint8_t& Byte(const Statement& statement, const Operand& base, uint64_t address) {
    if (statement.Has("param")) {
      if (base.kind == Operand::kRegister || machine_.addresses_.contains(base.text)) {
        return machine_.parameters_.at(address);
      }
      return arguments_.try_emplace(base.text, 16).first->second.at(address);
    }
    if (address >> 24 == kLocalWindow >> 24)
      return machine_.local_memory_.at(address - kLocalWindow);
    if (address < kSharedWindow) return *reinterpret_cast<uint8_t*>(address);
    auto& memory = address < kDeviceBase ? machine_.shared_memory : machine_.device_memory;
    return memory.try_emplace(address, address * 0x9E3779B97F4A7C15 >> 56).first->second;
  }

  void Access(const Statement& statement) {
    const bool stores = statement.Is("st");
    const Operand &data = statement.operands[stores], &place = statement.operands[!stores];
    const Operand& base = place.elements[0];
    const bool is_argument =
        base.kind == Operand::kSymbol && !machine_.addresses_.contains(base.text);
    uint64_t address = (is_argument ? 0 : Get(base)) + place.value;
    if (WindowOf(statement) != 0) address &= Mask(32);
    const std::vector<Operand> lanes =
        data.kind == Operand::kVector ? data.elements : std::vector{data};
    const uint32_t size = TypeBits(statement.type()) / 8;
    const bool allowed =
        statement.location < 0 || statement.Has("param") || !machine_.allows ||
        machine_.allows(function_.locations[statement.location].line, address, size * lanes.size());
    address += WindowOf(statement);
    for (const Operand& lane : lanes) {
      uint64_t old = 0;
      for (uint32_t i = 0; allowed && i < size; ++i)
        old |= uint64_t{Byte(statement, base, address + i)} << 8 * i;
      uint64_t value = stores ? Get(lane) : 0;
      if (statement.Has("add")) value = old + Get(statement.operands[2]);
      if (statement.Has("max")) value = std::max(old, Get(statement.operands[2]));
      if (statement.Has("cas"))
        value = old == Get(statement.operands[2]) ? Get(statement.operands[3]) : old;
      for (uint32_t i = 0; allowed && !statement.Is("ld") && i < size; ++i)
        Byte(statement, base, address + i) = value >> 8 * i;
      if (!stores) Set(lane, Extend(old, statement.type()));
      address += size;
    }
  }

  // cp.async with a source size, done at once.
  void Copy(const Statement& statement) {
    const auto address = [&](size_t i) {
      return Get(statement.operands[i].elements[0]) + statement.operands[i].value;
    };
    const Operand& base = statement.operands[0].elements[0];
    for (uint64_t i = 0; i < Get(statement.operands[2]); ++i) {
      const bool is_read = i < Get(statement.operands.at(3));
      Byte(statement, base, kSharedWindow + address(0) + i) =
          is_read ? Byte(statement, base, address(1) + i) : 0;
    }
  }

  uint64_t Compute(const Statement& statement) const {
    const absl::string_view name = statement.name(), type = statement.type();
    const auto raw = [&](size_t i) { return Get(statement.operands.at(i)); };
    if (name == "isspacep") {
      if (type == "global") return raw(1) >> 25 != kSharedWindow >> 25;
      return WindowOf(statement) != 0 && raw(1) >> 24 == WindowOf(statement) >> 24;
    }
    const uint64_t a = Extend(raw(1), type);
    if (name == "mov") return a;
    if (name == "cvt") return Extend(a, ResultType(statement));
    if (name == "cvta")
      return statement.Has("to") ? a - WindowOf(statement) : a + WindowOf(statement);
    if (name == "not") return ~a;
    if (name == "neg") return -a;
    if (name == "clz") return std::countl_zero(a) - (64 - TypeBits(type));
    const uint64_t b = Extend(raw(2), type);
    if (type == "f32") return ComputeFloat(name, a, b);
    const bool less = type[0] == 's' ? static_cast<int64_t>(a) < static_cast<int64_t>(b) : a < b;
    if (name == "add") return a + b;
    if (name == "sub") return a - b;
    if (name == "and") return a & b;
    if (name == "vote") return raw(1);  // The warp has one lane.
    if (name == "or") return a | b;
    if (name == "xor") return a ^ b;
    if (name == "min" || name == "max") return less == (name == "min") ? a : b;
    if (name == "selp") return raw(3) & 1 ? a : b;
    if (name == "shl") return b < 64 ? a << b : 0;
    if (name == "shr") return type[0] == 's' ? static_cast<int64_t>(a) >> b : a >> b;
    if (name == "div" && type[0] == 'u') return a / b;
    if (name == "mul" && !statement.Has("hi")) return a * b;
    if (name == "mad" && !statement.Has("hi")) return a * b + raw(3);
    if (name == "bfi") return (b & ~(Mask(raw(4)) << raw(3))) | (a & Mask(raw(4))) << raw(3);
    if (name != "setp") throw std::runtime_error(absl::StrCat("cannot run ", statement.opcode));
    const bool holds = Compare(statement.opcode.substr(5, 2), less, a == b);
    return statement.Has("or")    ? holds || raw(3) & 1
           : statement.Has("and") ? holds && raw(3) & 1
                                  : holds;
  }

  Interpreter& machine_;
  const Function& function_;
  std::vector<uint64_t> registers_;
  NameMap<size_t> labels_;
  NameMap<std::vector<uint8_t>> arguments_;
};

Interpreter::Interpreter(const std::string& ptx) : text_(ptx), module_(Parse(text_)) {
  const auto place = [&](const Variable& variable) {
    if (variable.space == "shared") {
      addresses_[variable.name] = std::exchange(shared_end_, shared_end_ + variable.size);
    } else if (variable.space == "local") {
      addresses_[variable.name] = local_memory_.size();
      local_memory_.resize(local_memory_.size() + (variable.size + 15) / 16 * 16, 0xab);
    } else if (!variable.references.empty()) {
      addresses_[variable.name] = 0;  // A table of functions, which is never read.
    } else {
      std::vector<uint32_t>& words = tables_[variable.name];
      Lexer values(variable.text.substr(variable.text.find('{') + 1));
      do words.push_back(values.NextInteger());
      while (values.Accept(","));
      addresses_[variable.name] = reinterpret_cast<uint64_t>(words.data());
    }
  };
  for (const auto& item : module_.items) {
    if (const Variable* variable = std::get_if<Variable>(&item)) place(*variable);
    if (const Function* function = std::get_if<Function>(&item)) {
      functions_[function->name] = function;
      std::ranges::for_each(function->variables, place);
    }
  }
}

void Interpreter::Run(std::vector<uint8_t> parameters) {
  const Function& kernel = std::get<Function>(module_.items.back());
  const std::vector<uint32_t> offsets = ParameterOffsets(kernel);
  if (parameters.size() != offsets.back()) throw std::runtime_error("wrong size of parameters");
  for (size_t i = 0; i + 1 < offsets.size(); ++i)
    addresses_[kernel.signature.parameters[i].name] = offsets[i];
  parameters_ = std::move(parameters);
  Activation(*this, kernel).Run();
}

}  // namespace cudaguard::instrument
