// A merged report for people and for CI systems. In each, users' names and paths stay plain text.
#pragma once

#include <string>

#include "base/options.h"
#include "report/records.h"

namespace cudaguard {

std::string RenderText(const MergedReport& report, bool color);
std::string RenderSarif(const MergedReport& report);
std::string RenderJunit(const MergedReport& report, FailOn fail_on);
std::string RenderGithub(const MergedReport& report);
std::string RenderHtml(const MergedReport& report);

}  // namespace cudaguard
