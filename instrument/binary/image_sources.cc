#include "instrument/binary/image_sources.h"

#include <algorithm>
#include <initializer_list>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "instrument/binary/cubin.h"
#include "instrument/binary/cubin_ptx.h"

namespace cudaguard::instrument {
namespace {

bool RunsOn(const Code& code, uint32_t sm) {
  if (code.sm == 0) return true;  // Alone in its image; its own text or header has the last word.
  if (code.portability == Portability::kExact) return code.sm == sm;
  const bool any_later = code.kind == CodeKind::kPtx && code.portability == Portability::kPortable;
  return code.sm <= sm && (any_later || code.sm / 10 == sm / 10);
}

const Code* Best(const Alternatives& alternatives, CodeKind kind, uint32_t sm) {
  const Code* best = nullptr;
  for (const Code& code : alternatives) {
    if (code.kind != kind || !RunsOn(code, sm)) continue;
    if (best == nullptr ||
        std::tie(code.sm, code.portability) > std::tie(best->sm, best->portability)) {
      best = &code;
    }
  }
  return best;
}

bool Has(const Alternatives& alternatives, CodeKind kind) {
  return std::ranges::count(alternatives, kind, &Code::kind) != 0;
}

// The "a" or "f" of the .target directive, which the assembler has to be told again.
absl::string_view TargetSuffix(absl::string_view ptx) {
  for (absl::string_view line : absl::StrSplit(ptx, '\n')) {
    if (!absl::StartsWith(absl::StripLeadingAsciiWhitespace(line), ".target")) continue;
    line = absl::ClippedSubstr(line, line.find("sm_"));
    line = absl::ClippedSubstr(line, line.find_first_not_of("sm_0123456789"), 1);
    return line == "a" || line == "f" ? line : "";
  }
  return "";
}

bool IsOneOf(absl::string_view name, std::initializer_list<absl::string_view> names) {
  return std::ranges::count(names, name) != 0;
}

// Each word of ptxas's options with the one after it, which may be its value.
std::vector<std::pair<absl::string_view, absl::string_view>> NamesAndValues(
    absl::string_view options) {
  const std::vector<absl::string_view> words =
      absl::StrSplit(options, absl::ByAnyChar(" ="), absl::SkipEmpty());
  std::vector<std::pair<absl::string_view, absl::string_view>> pairs;
  for (size_t index = 0; index < words.size(); ++index) {
    pairs.emplace_back(words[index], index + 1 < words.size() ? words[index + 1] : "");
  }
  return pairs;
}

bool IsUnoptimised(absl::string_view options) {
  return std::ranges::any_of(NamesAndValues(options), [](const auto& option) {
    return IsOneOf(option.first, {"-g", "--device-debug", "-O0"}) ||
           (IsOneOf(option.first, {"-O", "--opt-level"}) && option.second == "0");
  });
}

SourcePart PtxPart(std::string ptx, uint32_t sm, absl::string_view original_options) {
  std::vector<std::string> options = OptionsToRepeat(original_options);
  options.push_back(absl::StrCat("--gpu-name=sm_", sm, TargetSuffix(ptx)));
  return {.ptx = std::move(ptx),
          .options = std::move(options),
          .unoptimised = IsUnoptimised(original_options)};
}

const Code* PtxBehind(const Code& machine_code, const Cubin& cubin,
                      const Alternatives& alternatives) {
  const uint32_t sm = cubin.PtxSm() != 0 ? cubin.PtxSm() : machine_code.sm;
  const auto found = std::ranges::find_if(alternatives, [&](const Code& code) {
    return code.kind == CodeKind::kPtx && code.sm == sm &&
           code.portability == machine_code.portability;
  });
  return found != alternatives.end() ? &*found : nullptr;
}

std::optional<Sources> SourcesOfUnit(const Alternatives& alternatives, const Gpu& gpu) {
  const Code* picked = PickCode(alternatives, gpu);
  std::optional<std::string> bytes = picked != nullptr ? Unpack(*picked) : std::nullopt;
  if (!bytes) return std::nullopt;
  if (picked->kind == CodeKind::kPtx) {
    return Sources{.parts = {PtxPart(std::move(*bytes), gpu.sm, picked->assembler_options)}};
  }

  const Cubin cubin(std::move(*bytes));
  if (cubin.Sm() > gpu.sm || cubin.Sm() / 10 != gpu.sm / 10) return std::nullopt;
  Sources sources{.original = cubin.bytes()};
  if (const Code* code = PtxBehind(*picked, cubin, alternatives)) {
    std::optional<std::string> ptx = Unpack(*code);
    if (!ptx) return std::nullopt;
    sources.parts.push_back(PtxPart(std::move(*ptx), cubin.Sm(), code->assembler_options));
    return sources;
  }
  for (std::string& ptx : RecoverPtx(cubin)) {
    sources.parts.push_back(PtxPart(std::move(ptx), cubin.Sm(), cubin.AssemblerOptions()));
  }
  sources.relocatable = sources.parts.size() > 1;
  return sources;
}

std::optional<Sources> SourcesOfLink(const Image& image, const Gpu& gpu) {
  Sources linked{.relocatable = true};
  const Code* program = PickCode(image.program, gpu);
  if (program != nullptr) linked.original = Unpack(*program).value_or("");
  for (const Alternatives& object : image.objects) {
    std::optional<Sources> unit = SourcesOfUnit(object, gpu);
    if (!unit) return std::nullopt;
    if (unit->parts.empty()) unit->parts.push_back({.cubin = std::move(unit->original)});
    std::ranges::move(unit->parts, std::back_inserter(linked.parts));
  }
  for (const absl::string_view archive : image.archives) {
    linked.parts.push_back({.cubin = std::string(archive)});
  }
  return linked;
}

// After link-time optimisation, the objects' PTX is not what the program was made from.
bool IsPlainLink(const Image& image) {
  return !image.objects.empty() && std::ranges::none_of(image.objects, [](const auto& object) {
    return Has(object, CodeKind::kLinkTimeIr);
  });
}

}  // namespace

const Code* PickCode(const Alternatives& alternatives, const Gpu& gpu) {
  const Code* machine_code = Best(alternatives, CodeKind::kMachineCode, gpu.sm);
  const bool bare = machine_code != nullptr && machine_code->sm == 0;
  if (machine_code != nullptr && (bare || !gpu.ignores_machine_code)) return machine_code;
  return Best(alternatives, CodeKind::kPtx, gpu.sm);
}

bool MayHaveSources(const Image& image, const Gpu& gpu) {
  const auto promising = [&](const Alternatives& alternatives) {
    const Code* picked = PickCode(alternatives, gpu);
    if (picked == nullptr) return false;
    if (picked->compression == Compression::kNone && picked->sm == 0) {
      return picked->kind == CodeKind::kPtx || absl::StrContains(picked->stored, "debug_ptx_txt");
    }
    return picked->may_have_line_info || Best(alternatives, CodeKind::kPtx, picked->sm) != nullptr;
  };
  return promising(image.program) || std::ranges::any_of(image.objects, promising);
}

std::optional<Sources> FindSources(const Image& image, const Gpu& gpu) {
  std::optional<Sources> sources =
      IsPlainLink(image) ? SourcesOfLink(image, gpu) : SourcesOfUnit(image.program, gpu);
  const auto has_ptx = [](const SourcePart& part) { return !part.ptx.empty(); };
  if (!sources || std::ranges::none_of(sources->parts, has_ptx)) return std::nullopt;
  return sources;
}

std::vector<std::string> OptionsToRepeat(absl::string_view original) {
  std::vector<std::string> options;
  // Unoptimised code never fuses a multiply with an add, but we always optimise.
  bool contracts = !IsUnoptimised(original);
  for (const auto& [name, value] : NamesAndValues(original)) {
    if (IsOneOf(name, {"-fmad", "--fmad"}) && IsOneOf(value, {"false", "0"})) {
      contracts = false;
    } else if (IsOneOf(name, {"-maxrregcount", "--maxrregcount"})) {
      options.push_back(absl::StrCat("--maxrregcount=", value));
    } else if (IsOneOf(name, {"-dlcm", "--def-load-cache", "-dscm", "--def-store-cache", "-flcm",
                              "--force-load-cache", "-fscm", "--force-store-cache"})) {
      options.push_back(absl::StrCat(name, "=", value));
    }
  }
  if (!contracts) options.emplace_back("--fmad=false");
  return options;
}

}  // namespace cudaguard::instrument
