#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/input.h"
#include "base/settings_list.h"
#include "report/json_records.h"
#include "report/record_fields.h"

namespace cudaguard {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kLargestFile = uint64_t{1} << 30;
constexpr size_t kLongestLine = size_t{16} << 20;
// How each of our lines begins. It cannot occur inside a JSON string, where quotes are escaped.
constexpr absl::string_view kRecordOpening = R"({"schema":)";

struct BadField {
  std::string path;
  std::string problem;
  size_t element = 0;  // Its place in the outermost list on the path.
};

void Expect(bool holds, const char* what) {
  if (!holds) throw BadField{.problem = absl::StrCat("must be ", what)};
}

template <typename T>
void Decode(Json& json, T& value);

void Decode(Json& json, std::string& value) {
  Expect(json.is_string(), "a string");
  value = std::move(json.get_ref<std::string&>());
}

void Decode(Json& json, bool& value) {
  Expect(json.is_boolean(), "true or false");
  value = json.get<bool>();
}

void DecodeName(Json& json, const auto& names, auto& value) {
  std::string name;
  Decode(json, name);
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) throw BadField{.problem = absl::StrCat("cannot be ", Quoted(name))};
  value = static_cast<std::remove_reference_t<decltype(value)>>(found - names.begin());
}
void Decode(Json& json, Kind& value) { DecodeName(json, kKindNames, value); }
void Decode(Json& json, Severity& value) { DecodeName(json, kSeverityNames, value); }
void Decode(Json& json, Blame& value) { DecodeName(json, kBlameNames, value); }

void Decode(Json& json, Dim3& value) {
  Expect(json.is_array() && json.size() == value.size(), "a list of three numbers");
  for (size_t i = 0; i < value.size(); ++i) Decode(json[i], value[i]);
}

template <typename T>
void Decode(Json& json, std::optional<T>& value) {
  Decode(json, value.emplace());
}

template <typename T>
void Decode(Json& json, std::vector<T>& value) {
  Expect(json.is_array(), "a list");
  try {
    for (Json& element : json) Decode(element, value.emplace_back());
  } catch (BadField& bad) {
    bad.element = value.size() - 1;
    throw;
  }
}

class Reader {
 public:
  explicit Reader(Json& object) : object_(object) { Expect(object.is_object(), "an object"); }

  void operator()(const char* key, auto& value) {
    Visit(key, [&](Json& json) { Decode(json, value); });
  }
  void Always(const char* key, auto& value) { (*this)(key, value); }
  void Required(const char* key, auto& value) {
    if (!Visit(key, [&](Json& json) { Decode(json, value); })) throw BadField{key, "is missing"};
  }
  void Address(const char* key, uint64_t& address) {
    Visit(key, [&](Json& json) {
      if (!json.is_string()) return Decode(json, address);
      Expect(absl::SimpleHexAtoi(json.get_ref<std::string&>(), &address), "a hexadecimal address");
    });
  }
  void Object(const char* key, const auto& list_fields) {
    Visit(key, [&](Json& json) {
      Reader inner(json);
      list_fields(inner);
    });
  }

 private:
  bool Visit(const char* key, absl::FunctionRef<void(Json&)> decode) {
    const auto field = object_.find(key);
    if (field == object_.end() || field->is_null()) return false;
    try {
      decode(*field);
    } catch (BadField& bad) {
      bad.path = absl::StrCat(key, bad.path.empty() ? "" : ".", bad.path);
      throw;
    }
    return true;
  }

  Json& object_;
};

template <typename T>
void Decode(Json& json, T& value) {
  if constexpr (std::integral<T>) {
    Expect(json.is_number_unsigned()
               ? std::in_range<T>(json.get<uint64_t>())
               : json.is_number_integer() && std::in_range<T>(json.get<int64_t>()),
           "a whole number in its range");
    value = json.get<T>();
  } else {
    Reader reader(json);
    Fields(reader, value);
  }
}

template <typename T>
Record DecodeAs(Json& json) {
  T record;
  Decode(json, record);
  return record;
}

std::optional<Record> DecodeRecord(Json& json) {
  Reader reader(json);
  int schema = 0;
  reader.Required("schema", schema);
  if (schema != kSchemaVersion) {
    throw BadField{"schema",
                   absl::StrCat("is ", schema, ", and this cudaguard reads only ", kSchemaVersion)};
  }
  std::string type;
  reader.Required("record", type);
  if (type == "start") return DecodeAs<StartRecord>(json);
  if (type == "finding") return DecodeAs<FindingRecord>(json);
  if (type == "summary") return DecodeAs<SummaryRecord>(json);
  if (type == "report") return DecodeAs<MergedReport>(json);
  if (type == "verdict") return std::nullopt;
  throw BadField{"record", absl::StrCat("cannot be ", Quoted(type))};
}

// Where finding number `index` begins in the text of a merged report. Parsed values keep no place.
size_t FindingOffset(absl::string_view text, size_t index) {
  using Event = Json::parse_event_t;
  std::istringstream stream{std::string(text)};
  bool in_findings = false;
  size_t seen = 0, offset = 0;
  std::ignore = Json::parse(stream, [&](int depth, Event event, const Json& parsed) {
    if (depth == 1 && event == Event::key) in_findings = parsed == "findings";
    if (in_findings && depth == 2 && event == Event::object_start && seen++ == index)
      offset = stream.tellg();
    return true;
  });
  return offset;
}

// `text` begins on line `line` of the file at `path`.
void TakeRecord(absl::string_view text, const std::string& path, size_t line,
                absl::FunctionRef<void(Record&&)> take) {
  const auto line_at = [&](size_t offset) {
    return line + std::ranges::count(text.substr(0, offset), '\n');
  };
  std::optional<Record> record;
  try {
    Json json = Json::parse(text.begin(), text.end());
    record = DecodeRecord(json);
  } catch (const Json::parse_error& error) {
    const absl::string_view what = error.what();
    const absl::string_view cause = what.substr(what.find(": ") + 2);
    throw InputError(path, line_at(error.byte - 1),
                     absl::StrCat("not valid JSON: ", cause.substr(0, cause.find("; last read"))));
  } catch (const Json::out_of_range&) {
    throw InputError(path, line, "not valid JSON: a number is too large");
  } catch (const BadField& bad) {
    const bool in_finding = absl::StartsWith(bad.path, "findings.");
    throw InputError(path, line_at(in_finding ? FindingOffset(text, bad.element) : 0),
                     absl::StrCat("not a cudaguard record: ",
                                  bad.path.empty() ? "it" : Quoted(bad.path), " ", bad.problem));
  }
  if (record) take(std::move(*record));
}

// Whether `text` is the beginning of a JSON object, and has nothing else wrong with it.
bool IsCutOff(absl::string_view text) {
  if (!absl::StartsWith(text, "{")) return false;
  try {
    return Json::parse(text.begin(), text.end()).is_discarded();
  } catch (const Json::parse_error& error) {
    return error.byte > text.size();
  } catch (const Json::out_of_range&) {
    return false;
  }
}

}  // namespace

std::vector<std::string> ReadRecords(const std::string& path,
                                     absl::FunctionRef<void(Record&&)> take) {
  const std::string content = ReadTextFile(path, kLargestFile);
  const absl::string_view whole = absl::StripAsciiWhitespace(content);
  const absl::string_view opening = absl::StripAsciiWhitespace(whole.substr(0, whole.find('\n')));
  if (opening == "[" || absl::StartsWith(opening, "[{"))
    throw InputError(path, 1,
                     "this is a JSON list; put a record on each line, as jq -c '.[]' does");
  if (opening == "{" && whole.size() > 1) {
    TakeRecord(content, path, 1, take);
    return {};
  }
  std::vector<std::string> notes;
  size_t number = 0;
  for (absl::string_view line :
       absl::StrSplit(whole.empty() ? "" : absl::string_view(content), '\n')) {
    ++number;
    if (line.size() > kLongestLine)
      throw InputError(path, number, "the line is longer than the limit of 16 MiB");
    line = absl::StripAsciiWhitespace(line);
    const auto note_cut = [&] {
      notes.push_back(
          absl::StrCat(path, ":", number, ": this record was cut off, and is left out"));
    };
    // In a shared file, the next process's record follows the one that a kill cut off.
    for (size_t next = 0; (next = line.find(kRecordOpening, 1)) != line.npos;) {
      const absl::string_view first = line.substr(0, next);
      IsCutOff(first) ? note_cut() : TakeRecord(first, path, number, take);
      line.remove_prefix(next);
    }
    if (line.empty()) continue;
    const bool is_cut = line.end() == whole.end() && IsCutOff(line);
    is_cut ? note_cut() : TakeRecord(line, path, number, take);
  }
  return notes;
}

}  // namespace cudaguard
