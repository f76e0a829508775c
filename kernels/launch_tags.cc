#include "kernels/launch_tags.h"

#include <map>
#include <mutex>
#include <vector>

#include "base/immortal.h"
#include "base/mutex.h"

namespace cudaguard {
namespace {

struct Tags {
  Mutex mutex{LockRank::kLeaf};
  std::map<LaunchSite, uint32_t> by_site;
  std::vector<LaunchSite> sites;  // By tag - 1.
};

}  // namespace

uint32_t TagOf(const LaunchSite& site) {
  auto& tags = Immortal<Tags>();
  const std::lock_guard lock(tags.mutex);
  const auto [entry, is_new] = tags.by_site.try_emplace(site, tags.sites.size() + 1);
  if (is_new) tags.sites.push_back(site);
  return entry->second;
}

std::optional<LaunchSite> LaunchSiteOf(uint32_t tag) {
  auto& tags = Immortal<Tags>();
  const std::lock_guard lock(tags.mutex);
  if (tag == 0 || tag > tags.sites.size()) return std::nullopt;
  return tags.sites[tag - 1];
}

}  // namespace cudaguard
