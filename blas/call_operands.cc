#include "blas/call_operands.h"

#include <cublas_v2.h>

#include <cstring>
#include <utility>

#include "blas/extent.h"

namespace cudaguard::blas {
namespace {

using P = Parameter;

// The constant 1 if the routine has no such parameter.
Term TermOf(const Arguments& arguments, Parameter parameter) {
  if (!arguments.Has(parameter)) return {};
  return {kParameters[parameter].name, arguments[parameter]};
}

Element ElementFor(const Arguments& arguments, const OperandRule& rule) {
  const ParameterInfo& pointer = kParameters[rule.pointer];
  const Symbol& symbol = arguments.signature->symbol();
  if (arguments.Has(pointer.type)) return ElementOf(arguments[pointer.type]);
  if (rule.pointer == P::workspace) return kByte;
  if (pointer.role == Role::kIntArray) return ElementOf(CUDA_R_32I);
  if (rule.pointer == P::index) {
    return ElementOf(symbol.form == Form::kInt64 ? CUDA_R_64I : CUDA_R_32I);
  }
  if (arguments.Has(P::elemSize)) {
    const int64_t bytes = arguments[P::elemSize];
    return {bytes <= UINT32_MAX / 8 ? static_cast<uint32_t>(bytes) * 8 : 0, false, "elements"};
  }
  if (!FollowsPointerMode(pointer.role)) {
    return ElementOf((rule.traits & kWritten) != 0 ? symbol.types.output : symbol.types.input);
  }
  if (!arguments.Has(P::computeType)) return ElementOf(symbol.types.scalar);
  return ScaleElement(arguments[P::computeType], ElementOf(arguments[P::Ctype]).complex);
}

Factor FactorOf(const Arguments& arguments, Parameter scalar, bool on_device) {
  const void* value = arguments.Has(scalar) ? arguments.As<const void*>(scalar)  //
                                            : arguments.legacy_alpha;
  return {kParameters[scalar].name, on_device ? nullptr : value,
          ElementFor(arguments, {.pointer = scalar})};
}

void SetShape(const Arguments& arguments, const OperandRule& rule, Operand& operand) {
  const ParameterInfo& pointer = kParameters[rule.pointer];
  Term first = TermOf(arguments, rule.first), second = TermOf(arguments, rule.second);
  if (rule.shorter_first ? second.value < first.value : arguments[rule.exchanged_by] != 0) {
    std::swap(first, second);
  }
  const bool two_sizes = rule.layout == Layout::kMatrix || rule.layout == Layout::kBand;
  operand.rows = rule.layout == Layout::kVector ? Term{} : first;
  operand.columns = two_sizes ? second : first;
  operand.step = arguments.Has(pointer.step) ? TermOf(arguments, pointer.step) : operand.rows;
  if (two_sizes && rule.exchanged_by != P::none) {
    operand.transpose = TermOf(arguments, rule.exchanged_by);
  }
  if (rule.layout != Layout::kBand) return;
  if (arguments.Has(P::kl)) {
    operand.below = TermOf(arguments, P::kl);
    operand.above = TermOf(arguments, P::ku);
  } else {
    const bool upper = arguments[P::uplo] == CUBLAS_FILL_MODE_UPPER;
    (upper ? operand.above : operand.below) = TermOf(arguments, P::k);
  }
}

void SetBatch(const Arguments& arguments, const ParameterInfo& pointer, Operand& operand) {
  const Parameter count = arguments.Has(P::group_size) ? P::group_size : P::batchCount;
  if (!arguments.Has(count) || pointer.role != Role::kArray) return;
  operand.batch = TermOf(arguments, count);
  if (arguments.Has(pointer.stride)) {
    operand.stride = TermOf(arguments, pointer.stride);
  } else {
    operand.traits |= kPointerArray;
  }
}

enum class Work { kRejected, kNothing, kSome };

Work WorkOf(const Arguments& arguments) {
  Work work = Work::kSome;
  for (const Parameter parameter : arguments.signature->words()) {
    const Role role = kParameters[parameter].role;
    const auto value = [&] { return arguments[parameter]; };
    if (const size_t choices = LettersOf(role).size(); choices > 0) {
      if (static_cast<uint64_t>(value()) >= choices) return Work::kRejected;
    } else if (role == Role::kSize && value() <= 0) {
      if (value() < 0) return Work::kRejected;
      // With an inner dimension or a bandwidth of 0 there is still an output.
      if (parameter != P::k && parameter != P::kl && parameter != P::ku) work = Work::kNothing;
    }
  }
  return work;
}

}  // namespace

std::optional<Operands> OperandsOf(const Arguments& arguments, bool scalars_on_device) {
  std::optional<Operands> operands;
  const Work work = WorkOf(arguments);
  if (work == Work::kRejected) return operands;
  operands.emplace().reserve(arguments.signature->rules().size());
  for (const OperandRule& rule : arguments.signature->rules()) {
    const ParameterInfo& pointer = kParameters[rule.pointer];
    if (work == Work::kNothing && pointer.role != Role::kResult) continue;
    Operand operand{.name = pointer.name,
                    .address = static_cast<uint64_t>(arguments[rule.pointer]),
                    .element = ElementFor(arguments, rule),
                    .layout = rule.layout,
                    .traits = rule.traits};
    if (FollowsPointerMode(pointer.role)) {
      if (rule.real) operand.element = RealPart(operand.element);
      if (pointer.role == Role::kRotation) operand.columns.value = 5;
      if (!scalars_on_device) operand.traits |= kOnHost;
    } else {
      SetShape(arguments, rule, operand);
      SetBatch(arguments, pointer, operand);
      // A size_t too large for our signed sizes is still too large for any allocation.
      if (operand.columns.value < 0) operand.columns.value = INT64_MAX;
      if (!HasValidStep(operand)) return std::nullopt;
      if (rule.step_rule == StepRule::kNonZero && operand.step.value == 0) return std::nullopt;
      if (rule.step_rule == StepRule::kForward && operand.step.value <= 0) continue;
    }
    if (rule.factor != P::none)
      operand.factor = FactorOf(arguments, rule.factor, scalars_on_device);
    operands->push_back(operand);
  }
  return operands;
}

std::optional<std::vector<Arguments>> SplitGroups(const Arguments& arguments) {
  if (arguments[P::group_count] < 0) return std::nullopt;
  const Signature& signature = *arguments.signature;
  const uint64_t scalar_bytes = ElementFor(arguments, {.pointer = P::alpha}).bits / 8;
  std::vector<Arguments> groups;
  uint64_t members_before = 0;
  for (int64_t index = 0; index < arguments[P::group_count]; ++index) {
    Arguments& group = groups.emplace_back(arguments);
    group.group = index;
    for (const Parameter parameter : signature.words()) {
      uint64_t& word = group.Word(parameter);
      const Role role = kParameters[parameter].role;
      const bool per_group = signature.IsPerGroup(parameter);
      if (word == 0 && (per_group || role == Role::kScalar)) return std::nullopt;
      if (role == Role::kArray) word += members_before * sizeof(void*);
      if (role == Role::kScalar) word += index * scalar_bytes;
      if (!per_group) continue;
      const size_t bytes = signature.BytesOf(parameter);
      std::memcpy(&word, reinterpret_cast<const char*>(word) + index * bytes, bytes);
    }
    if (group[P::group_size] < 0) return std::nullopt;
    members_before += group[P::group_size];
  }
  return groups;
}

}  // namespace cudaguard::blas
