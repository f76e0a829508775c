// Pictures of a finding, as inline SVG styled by the page.
#pragma once

#include <string>

#include "report/finding.h"

namespace cudaguard {

// The allocation, the access and the part outside. Empty unless both are known.
std::string DrawRange(const Finding& finding);

// The operand's columns, with those outside marked. Empty unless it is a matrix that overruns.
std::string DrawMatrix(const Finding& finding);

}  // namespace cudaguard
