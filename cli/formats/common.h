// What several formats share.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "report/finding.h"

namespace cudaguard {

// `text` as the content or attribute value of an XML or HTML element.
std::string EscapeMarkup(absl::string_view text);

// The access in the kernel, if its line is known.
std::optional<Frame> DeviceFrame(const Finding& finding);

// The one source line to mark: the kernel's, unless only the host's lies in the current folder.
std::optional<Frame> FrameToAnnotate(const Finding& finding);

}  // namespace cudaguard
