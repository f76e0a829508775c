#include "kernels/launch_tags.h"

#include <map>
#include <mutex>
#include <vector>

#include "base/immortal.h"
#include "base/mutex.h"
#include "instrument/device/abi.h"
#include "report/reporter.h"
#include "stacks/stack_depot.h"

namespace cudaguard {
namespace {

struct Tags {
  Mutex mutex{LockRank::kLeaf};
  std::map<LaunchSite, uint32_t> by_site;
  std::vector<LaunchSite> sites;  // By tag - 1.
};

}  // namespace

uint32_t TagOf(const LaunchSite& site) {
  const bool acceptable = MayAcceptInKernel(Demangle(site.kernel->name));
  auto& tags = Immortal<Tags>();
  const std::lock_guard lock(tags.mutex);
  const auto [entry, is_new] = tags.by_site.try_emplace(site, tags.sites.size() + 1);
  if (is_new) tags.sites.push_back(site);
  return entry->second | (acceptable ? instrument::kAcceptableTag : 0);
}

std::optional<LaunchSite> LaunchSiteOf(uint32_t tag) {
  auto& tags = Immortal<Tags>();
  const std::lock_guard lock(tags.mutex);
  tag &= ~instrument::kAcceptableTag;
  if (tag == 0 || tag > tags.sites.size()) return std::nullopt;
  return tags.sites[tag - 1];
}

}  // namespace cudaguard
