#include "instrument/bounds/twins.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"

namespace cudaguard::instrument {
namespace {

// Writes functions that hand their arguments on to another.
class Forwarder {
 public:
  explicit Forwarder(const Signature& signature) : signature_(signature) {}

  std::string Head(absl::string_view name, absl::string_view more_parameters) const {
    return absl::StrCat(
        ".func ",
        signature_.results.empty() ? "" : "(" + Declare(signature_.results, "result", ", ") + ") ",
        name, "(", Declare(signature_.parameters, "given", ", "),
        signature_.parameters.empty() ? "" : ", ", more_parameters, ")");
  }

  std::string Prototype() const {
    return absl::StrCat(
        "prototype: .callprototype ",
        signature_.results.empty() ? "" : "(" + Declare(signature_.results, "", ", ") + ") ", "_ (",
        Declare(signature_.parameters, "", ", "), ");\n");
  }

  std::string CallAndReturn(absl::string_view callee, bool with_frame,
                            absl::string_view prototype = "") const {
    std::vector<std::string> arguments;
    for (size_t i = 0; i < signature_.parameters.size(); ++i)
      arguments.push_back(absl::StrCat("passed", i));
    if (with_frame) arguments.emplace_back(kFrameRegister);
    return absl::StrCat(
        "{\n.reg .b64 piece;\n", Declare(signature_.parameters, "passed", ";\n"),
        signature_.parameters.empty() ? "" : ";\n", Declare(signature_.results, "returned", ""),
        signature_.results.empty() ? "" : ";\n", Copy(signature_.parameters, "given", "passed"),
        "call ", signature_.results.empty() ? "" : "(returned0), ", callee, ", (",
        absl::StrJoin(arguments, ", "), ")", prototype, ";\n",
        Copy(signature_.results, "returned", "result"), "ret;\n}\n");
  }

 private:
  static std::string Declare(const std::vector<Variable>& variables, absl::string_view stem,
                             absl::string_view separator) {
    std::vector<std::string> declarations;
    for (const Variable& variable : variables) {
      const size_t at = variable.text.rfind(variable.name);
      declarations.push_back(absl::StrCat(
          variable.text.substr(0, at), stem.empty() ? "_" : absl::StrCat(stem, declarations.size()),
          variable.text.substr(at + variable.name.size())));
    }
    return absl::StrJoin(declarations, separator);
  }

  static std::string Copy(const std::vector<Variable>& variables, absl::string_view from,
                          absl::string_view to) {
    std::string code;
    for (size_t i = 0; i < variables.size(); ++i) {
      const uint64_t piece = uint64_t{1}
                             << std::countr_zero(variables[i].size | variables[i].alignment | 8);
      for (uint64_t offset = 0; offset < variables[i].size; offset += piece) {
        absl::SubstituteAndAppend(&code,
                                  "ld.param.b$0 piece, [$1$3+$4]; st.param.b$0 [$2$3+$4], piece;\n",
                                  piece * 8, from, to, i, offset);
      }
    }
    return code;
  }

  const Signature& signature_;
};

}  // namespace

std::string TwinName(absl::string_view name) { return absl::StrCat(name, "$cudaguard"); }

Variable FrameRegisterDeclaration(Module& module) {
  return {.text = module.Keep(absl::StrCat(".reg .b32 ", kFrameRegister))};
}

void MakeTwin(Function& function, Module& module) {
  function.name = module.Keep(TwinName(function.name));
  function.attributes = {};
  function.signature.parameters.push_back(FrameRegisterDeclaration(module));
}

std::string StandInTwin(const Function& declaration) {
  const Forwarder forwarder(declaration.signature);
  return absl::StrCat(
      ".weak ",
      forwarder.Head(TwinName(declaration.name), absl::StrCat(".reg .b32 ", kFrameRegister)),
      "\n{\n", forwarder.CallAndReturn(declaration.name, false), "}\n");
}

std::string DispatcherHead(absl::string_view name, const Signature& signature) {
  return Forwarder(signature).Head(
      name, absl::StrCat(".reg .b32 ", kFrameRegister, ", .reg .b64 target"));
}

std::string DispatcherDefinition(absl::string_view name, const Signature& signature,
                                 const std::vector<absl::string_view>& targets) {
  const Forwarder forwarder(signature);
  std::string text = DispatcherHead(name, signature) + "\n{\n.reg .b64 known;\n.reg .pred other;\n";
  for (size_t i = 0; i < targets.size(); ++i) {
    absl::SubstituteAndAppend(
        &text,
        "mov.u64 known, $0;\nsetp.ne.u64 other, known, target;\n@other bra next$1;\n$2next$1:\n",
        targets[i], i, forwarder.CallAndReturn(TwinName(targets[i]), true));
  }
  return absl::StrCat(text, forwarder.Prototype(),
                      forwarder.CallAndReturn("target", false, ", prototype"), "}\n");
}

}  // namespace cudaguard::instrument
