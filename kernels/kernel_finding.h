// Turns a kernel's record of a bad access into a finding.
#pragma once

#include <optional>
#include <string>

#include "instrument/device/abi.h"
#include "kernels/launch_tags.h"
#include "report/finding.h"
#include "report/reporter.h"

namespace cudaguard {

struct FailedAccess {
  instrument::Record record;
  LaunchSite launch;
  const instrument::AccessSite& site;
};

// Nullopt if the record names no launch or site that we know.
std::optional<FailedAccess> Interpret(const instrument::Record& record);

Site SiteOf(const FailedAccess& access);

// Slow, as it symbolises stacks.
Finding Describe(const FailedAccess& access);

// One line that tells why we made the launch trap.
std::string DescribeStop(const FailedAccess& access);

}  // namespace cudaguard
