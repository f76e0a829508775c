#include "kernels/modules/checked_module.h"

#include <zstd.h>

#include <mutex>
#include <new>
#include <nlohmann/json.hpp>

#include "absl/strings/match.h"
#include "base/immortal.h"
#include "base/mutex.h"
#include "instrument/binary/raw_bytes.h"

using nlohmann::json;

template <typename T>
struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) {
    if (value) out = *value;
  }
  static void from_json(const json& in, std::optional<T>& value) {
    if (!in.is_null()) value = in.get<T>();
  }
};

template <>
struct nlohmann::adl_serializer<std::vector<uint8_t>> {
  static void to_json(json& out, const std::vector<uint8_t>& bytes) { out = json::binary(bytes); }
  static void from_json(const json& in, std::vector<uint8_t>& bytes) { bytes = in.get_binary(); }
};

namespace cudaguard {
namespace instrument {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SourceLocation, function, file, line)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(AccessSite, locations, space, writes, is_tensor_copy, variable,
                                   dynamic_shared, root_offset)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelLayout::Parameter, offset, size)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Limit, root, low, high, alignment, remainder, scale,
                                   index_is_signed, sees_unwritten)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelLayout, name, parameters, header_offset, root_offsets,
                                   root_traits, other_traits, sampled_checks, defeated_checks,
                                   cell_log, limits, sites, unchecked_instructions,
                                   calls_unchecked_code, uses_table, recursive)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(KernelResources, registers, stack_bytes)

}  // namespace instrument

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Refusal, reason, detail)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CheckedModule, refusal, checked, skipped, originals, globals,
                                   heap_use, packed_sites)

CheckedModule::HeapUse HeapUseOf(const instrument::Cubin& cubin) {
  auto use = CheckedModule::HeapUse::kNone;
  for (const instrument::Cubin::Symbol& symbol : cubin.symbols()) {
    if (symbol.name == "malloc" || symbol.name == "free") use = CheckedModule::HeapUse::kByName;
    // The aligned form, and cudaMalloc and cudaFree in a kernel.
    if (absl::StartsWith(symbol.name, "__") && (absl::EndsWithIgnoreCase(symbol.name, "malloc") ||
                                                absl::EndsWith(symbol.name, "CDP2Free")))
      return CheckedModule::HeapUse::kHidden;
  }
  return use;
}

std::vector<uint8_t> PackSites(const std::vector<instrument::AccessSite>& sites) {
  const std::vector<uint8_t> plain = json::to_cbor(json(sites));
  std::vector<uint8_t> packed(ZSTD_compressBound(plain.size()));
  const size_t size =
      ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), ZSTD_CLEVEL_DEFAULT);
  if (ZSTD_isError(size)) throw std::bad_alloc();
  packed.resize(size);
  return packed;
}

const std::vector<instrument::AccessSite>& SitesOf(const CheckedModule& module) {
  struct Unpacked {
    Mutex mutex{LockRank::kLeaf};
    std::map<const CheckedModule*, std::vector<instrument::AccessSite>> by_module;
  };
  auto& unpacked = Immortal<Unpacked>();
  const std::lock_guard lock(unpacked.mutex);
  const auto [entry, is_new] = unpacked.by_module.try_emplace(&module);
  if (is_new) {
    const std::vector<uint8_t>& packed = module.packed_sites;
    std::vector<uint8_t> plain(ZSTD_getFrameContentSize(packed.data(), packed.size()));
    ZSTD_decompress(plain.data(), plain.size(), packed.data(), packed.size());
    json::from_cbor(plain).get_to(entry->second);
  }
  return entry->second;
}

// The description's size, the description, and the cubin as it is.
std::string Serialize(const BuiltModule& built) {
  const std::vector<uint8_t> description = json::to_cbor(json(built.module));
  std::string bytes(instrument::BytesOf(uint64_t{description.size()}));
  bytes.append(description.begin(), description.end());
  return bytes += built.cubin;
}

std::optional<BuiltModule> Deserialize(std::string bytes) {
  const auto size = instrument::ReadAt<uint64_t>(bytes, 0);
  const auto description = size ? instrument::Slice(bytes, sizeof(*size), *size) : std::nullopt;
  if (!description) return std::nullopt;
  try {
    const std::vector<uint8_t> cbor(description->begin(), description->end());
    return BuiltModule{json::from_cbor(cbor).get<CheckedModule>(),
                       std::move(bytes.erase(0, sizeof(*size) + *size))};
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

}  // namespace cudaguard
