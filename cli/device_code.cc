#include "cli/device_code.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "instrument/binary/image_sources.h"

namespace cudaguard {

DeviceCode SurveyDeviceCode(const ProgramFile& program, int sm) {
  DeviceCode code;
  for (absl::string_view rest = program.fatbins; !rest.empty();) {
    const uint64_t size = std::min<uint64_t>(instrument::FatbinSize(rest).value_or(0), rest.size());
    const instrument::Image image{
        .program =
            instrument::ReadFatbin(rest.substr(0, size)).value_or(instrument::Alternatives())};
    rest.remove_prefix(std::max<uint64_t>(size, 1));  // Containers are padded apart.
    if (image.program.empty()) continue;
    const instrument::Gpu gpu{.sm = sm != 0 ? static_cast<uint32_t>(sm) : image.program.front().sm};
    const std::optional<instrument::Sources> sources = FindSources(image, gpu);
    // Each program has a module without kernels, from nvcc's device link step.
    const auto says = [&](absl::string_view text) {
      return sources && std::ranges::any_of(sources->parts, [&](const auto& part) {
               return absl::StrContains(part.ptx, text);
             });
    };
    const auto has_kernel = [](const instrument::Code& form) {
      return absl::StrContains(Unpack(form).value_or(""), ".text.");
    };
    if (!says(".entry") && std::ranges::none_of(image.program, has_kernel)) continue;
    ++code.modules;
    code.with_ptx += sources ? 1 : 0;
    code.with_lines += says(".loc\t") || says(".loc ") ? 1 : 0;
  }
  return code;
}

}  // namespace cudaguard
