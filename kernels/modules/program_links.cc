#include "kernels/modules/program_links.h"

#include <deque>
#include <map>
#include <mutex>

#include "base/immortal.h"
#include "base/mutex.h"
#include "kernels/modules/cache.h"

namespace cudaguard {
namespace {

constexpr size_t kMostCompleteLinks = 64;

struct Links {
  struct Open {
    std::string assembler_options;
    LinkInputs inputs;
  };
  struct Complete {
    std::string digest;
    std::shared_ptr<const LinkInputs> inputs;
  };

  Mutex mutex{LockRank::kLeaf};
  std::map<CUlinkState, Open> open;
  std::deque<Complete> complete;  // The latest first.
};

std::string DigestOf(const instrument::Image& image) {
  const bool bare = image.program.size() == 1 && image.program.front().sm == 0;
  return bare ? instrument::Digest({image.program.front().stored}) : "";
}

}  // namespace

void NoteLinkCreated(CUlinkState link, std::string assembler_options) {
  auto& links = Immortal<Links>();
  const std::lock_guard lock(links.mutex);
  links.open[link] = {std::move(assembler_options)};
}

void NoteLinkInput(CUlinkState link, LinkInput input) {
  auto& links = Immortal<Links>();
  const std::lock_guard lock(links.mutex);
  const auto found = links.open.find(link);
  if (found == links.open.end()) return;
  input.assembler_options.insert(0, found->second.assembler_options);
  found->second.inputs.push_back(std::move(input));
}

void NoteLinkComplete(CUlinkState link, const void* cubin) {
  std::string digest = DigestOf(instrument::ReadImageAt(cubin).value_or(instrument::Image()));
  auto& links = Immortal<Links>();
  const std::lock_guard lock(links.mutex);
  const auto entry = links.open.extract(link);
  if (entry.empty() || digest.empty()) return;
  if (links.complete.size() == kMostCompleteLinks) links.complete.pop_back();
  links.complete.push_front(
      {std::move(digest), std::make_shared<LinkInputs>(std::move(entry.mapped().inputs))});
}

void NoteLinkDestroyed(CUlinkState link) {
  auto& links = Immortal<Links>();
  const std::lock_guard lock(links.mutex);
  links.open.erase(link);
}

std::shared_ptr<const LinkInputs> AddLinkInputs(instrument::Image& image) {
  auto& links = Immortal<Links>();
  const std::lock_guard lock(links.mutex);
  if (links.complete.empty()) return nullptr;
  const auto found = std::ranges::find(links.complete, DigestOf(image), &Links::Complete::digest);
  if (found == links.complete.end()) return nullptr;
  for (const LinkInput& input : *found->inputs) {
    std::optional<instrument::Alternatives> object = instrument::ReadAlternatives(input.bytes);
    if (!object) {
      image.archives.push_back(input.bytes);
      continue;
    }
    for (instrument::Code& code : *object) {
      if (code.assembler_options.empty()) code.assembler_options = input.assembler_options;
    }
    image.objects.push_back(std::move(*object));
  }
  return found->inputs;
}

}  // namespace cudaguard
