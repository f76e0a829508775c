#include <nlohmann/json.hpp>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "report/json_records.h"
#include "report/record_fields.h"

namespace cudaguard {
namespace {

using OrderedJson = nlohmann::ordered_json;

template <typename T>
OrderedJson Encode(const T& value);

struct Writer {
  void Always(const char* key, const auto& value) { object[key] = Encode(value); }
  void Required(const char* key, const auto& value) { Always(key, value); }
  // As text, since many JSON readers round numbers past 2^53.
  void Address(const char* key, uint64_t address) {
    object[key] = absl::StrCat("0x", absl::Hex(address));
  }
  void Object(const char* key, const auto& list_fields) {
    Writer inner;
    list_fields(inner);
    object[key] = std::move(inner.object);
  }
  template <typename T>
  void operator()(const char* key, const std::optional<T>& value) {
    if (value) Always(key, *value);
  }
  void operator()(const char* key, const std::ranges::range auto& value) {
    if (!value.empty()) Always(key, value);
  }
  void operator()(const char* key, std::integral auto value) {
    if (value != 0) Always(key, value);
  }

  OrderedJson object = OrderedJson::object();
};

template <typename T>
OrderedJson Encode(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return NameOf(value);
  } else if constexpr (std::integral<T> || std::same_as<T, std::string>) {
    return value;
  } else if constexpr (std::ranges::range<T>) {
    OrderedJson list = OrderedJson::array();
    for (const auto& element : value) list.push_back(Encode(element));
    return list;
  } else {
    Writer writer;
    Fields(writer, value);
    return std::move(writer.object);
  }
}

std::string Dump(const char* type, const auto& record, int indent = -1) {
  Writer writer;
  writer.object["schema"] = kSchemaVersion;
  writer.object["record"] = type;
  Fields(writer, record);
  return writer.object.dump(indent, ' ', false, OrderedJson::error_handler_t::replace) + '\n';
}

}  // namespace

std::string ToJsonLine(const StartRecord& record) { return Dump("start", record); }
std::string ToJsonLine(const FindingRecord& record) { return Dump("finding", record); }
std::string ToJsonLine(const SummaryRecord& record) { return Dump("summary", record); }
std::string ToJsonLine(const MergedReport& report) { return Dump("report", report); }

// One finding at a time, since a tree of them all would take many times the text's memory.
std::string ToJsonDocument(const MergedReport& report) {
  const MergedReport rest{{}, report.summary, report.processes, report.unfinished, report.notes};
  const std::string frame = Dump("report", rest, 1);
  constexpr absl::string_view kList = R"("findings": [)";
  const size_t list_end = frame.find(kList.data()) + kList.size();
  std::string text = frame.substr(0, list_end);
  for (const FindingRecord& record : report.findings) {
    absl::StrAppend(&text, text.size() == list_end ? "\n  " : ",\n  ",
                    Encode(record).dump(-1, ' ', false, OrderedJson::error_handler_t::replace));
  }
  absl::StrAppend(&text, report.findings.empty() ? "" : "\n ", frame.substr(list_end));
  return text;
}

}  // namespace cudaguard
