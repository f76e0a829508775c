#include "kernels/modules/module_store.h"

#include <link.h>

#include <cstdlib>
#include <mutex>
#include <span>

#include "absl/strings/str_cat.h"
#include "base/driver/driver.h"
#include "base/immortal.h"
#include "base/loader.h"
#include "base/mutex.h"
#include "base/options.h"
#include "kernels/modules/cache.h"
#include "report/reporter.h"

extern "C" const ElfW(Ehdr) __ehdr_start;

namespace cudaguard {
namespace {

std::string CacheFolder() {
  if (!GetOptions().cache_dir.pattern.empty()) return ExpandPath(GetOptions().cache_dir);
  const char* caches = std::getenv("XDG_CACHE_HOME");
  if (caches != nullptr && caches[0] == '/') return absl::StrCat(caches, "/cudaguard");
  return absl::StrCat(absl::NullSafeStringView(std::getenv("HOME")), "/.cache/cudaguard");
}

// Our own ELF notes, which hold the build id.
std::string OwnBuild() {
  const char* base = reinterpret_cast<const char*>(&__ehdr_start);
  std::string notes = CUDAGUARD_VERSION;
  for (const auto& segment :
       std::span(reinterpret_cast<const ElfW(Phdr)*>(base + __ehdr_start.e_phoff),
                 __ehdr_start.e_phnum)) {
    if (segment.p_type == PT_NOTE) notes.append(base + segment.p_vaddr, segment.p_memsz);
  }
  return notes;
}

// The API version, and the library's real name, which ends in the release.
std::string DriverRelease() {
  int version = 0;
  CUDAGUARD_DRIVER(cuDriverGetVersion)(&version);
  char path[PATH_MAX] = {};
  const bool found = realpath(ModulePathOf(FindDriverFunction("cuInit")).c_str(), path) != nullptr;
  return absl::StrCat(version, found ? std::strrchr(path, '/') : "");
}

struct StoreSetting {
  const instrument::Cache cache{CacheFolder(), GetOptions().cache_size.bytes};
  const std::string build_and_driver = instrument::Digest({OwnBuild(), DriverRelease()});
  const std::string digest =
      instrument::Digest({build_and_driver, GetOptions().kernels, GetOptions().skip_kernels,
                          GetOptions().machine_code == MachineCode::kOff ? "unpatched" : ""});
};

std::string KeyOf(const ModuleRequest& request) {
  std::string shape = absl::StrCat(request.gpu.sm, request.gpu.ignores_machine_code ? "jit" : "");
  std::vector<absl::string_view> inputs = {Immortal<StoreSetting>().digest};
  const auto add = [&](const instrument::Alternatives& alternatives) {
    const instrument::Code* picked = PickCode(alternatives, request.gpu);
    for (const instrument::Code& code : alternatives) {
      absl::StrAppend(&shape, " ", static_cast<int>(code.kind), ".", code.sm, ".",
                      static_cast<int>(code.portability));
      if (&code != picked && code.kind != instrument::CodeKind::kPtx) continue;
      inputs.insert(inputs.end(), {code.stored, code.assembler_options});
    }
    shape += ';';
  };
  add(request.image.program);
  for (const instrument::Alternatives& object : request.image.objects) add(object);
  inputs.insert(inputs.end(), request.image.archives.begin(), request.image.archives.end());
  inputs.push_back(shape);
  return instrument::Digest(inputs);
}

void AddChecks(const ModuleRequest& request, bool slow, BuiltModule& built) {
  for (const Instrumenter* instrumenter : Instrumenters()) {
    if (instrumenter->IsSlow() == slow && instrumenter->MayApply(request))
      instrumenter->AddChecks(request, built);
  }
}

BuiltModule LoadOrBuild(const ModuleRequest& request, const std::string& key) {
  const auto is_slow = [&](const Instrumenter* one) {
    return one->IsSlow() && one->MayApply(request);
  };
  if (std::ranges::none_of(Instrumenters(), is_slow))
    return {.module = {.refusal = {request.of_library ? Gap::kNvidiaLibrary : Gap::kNoPtx}}};
  const instrument::Cache& cache = Immortal<StoreSetting>().cache;
  // A module that was too slow is not tried again until the limit changes.
  const std::string slow_key =
      instrument::Digest({key, absl::StrCat(GetOptions().compile_limit.count)});
  for (const std::string& candidate : {key, slow_key}) {
    if (auto built = Deserialize(cache.Load(candidate).value_or(""))) return std::move(*built);
  }

  BuiltModule built{.module = {.refusal = {Gap::kNoPtx}}};
  AddChecks(request, /*slow=*/true, built);
  const std::optional<Gap> reason = built.module.refusal.reason;
  // The compiler may have been missing, or failed for a passing reason such as a lack of memory.
  if (reason == Gap::kCompileFailed || reason == Gap::kUnsupportedDriver) return built;
  static std::atomic<bool> warned;
  if (!cache.Store(reason == Gap::kTooSlow ? slow_key : key, Serialize(built)) &&
      !warned.exchange(true)) {
    Notice(absl::StrCat("cannot write to ", CacheFolder(),
                        ", so kernels are compiled anew in each run; set cache_dir="));
  }
  return built;
}

}  // namespace

const instrument::Cache& SharedCache() { return Immortal<StoreSetting>().cache; }

const std::string& BuildAndDriver() { return Immortal<StoreSetting>().build_and_driver; }

bool IsStored(const ModuleRequest& request) {
  return SharedCache().Load(KeyOf(request)).has_value();
}

StoredModule GetCheckedModule(const ModuleRequest& request) {
  const std::string key = KeyOf(request);
  BuiltModule built = LoadOrBuild(request, key);
  AddChecks(request, /*slow=*/false, built);
  if (built.module.checked.empty()) built.cubin.clear();

  // One description serves every load of a module, so that reloading it takes no more memory.
  struct Descriptions {
    Mutex mutex{LockRank::kLeaf};
    std::map<std::tuple<std::string, std::optional<Gap>, bool>, CheckedModule> by_key;
  };
  auto& descriptions = Immortal<Descriptions>();
  const std::lock_guard lock(descriptions.mutex);
  const std::optional<Gap> reason = built.module.refusal.reason;
  const auto entry =
      descriptions.by_key
          .try_emplace({key, reason, built.separable != nullptr}, std::move(built.module))
          .first;
  return {&entry->second, std::move(built.cubin), std::move(built.separable)};
}

}  // namespace cudaguard
