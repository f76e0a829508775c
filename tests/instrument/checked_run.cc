#include "tests/instrument/checked_run.h"

#include <map>
#include <ostream>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace cudaguard::instrument {
namespace {

template <typename T>
void Append(std::vector<uint8_t>& bytes, const T& value) {
  const auto* first = reinterpret_cast<const uint8_t*>(&value);
  bytes.insert(bytes.end(), first, first + sizeof(value));
}

RewrittenModule MustRewrite(const std::string& ptx) {
  RewrittenModule module = Rewrite(ptx, {});
  if (!module.error.empty()) throw std::runtime_error(module.error);
  return module;
}

}  // namespace

std::string KernelWith(const std::string& body, const std::string& declarations) {
  std::string ptx = absl::StrCat(
      ".version 8.0\n.target sm_80\n.address_size 64\n.file 1 \"k.cu\"\n", declarations, R"(
      .visible .entry k(.param .u64 a, .param .u64 b, .param .u64 c, .param .u64 n) {
      .reg .b64 %a, %b, %c, %n, %d<999>; .reg .b32 %t, %r<999>; .reg .pred %p<999>;
      ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; ld.param.u64 %c, [c]; ld.param.u64 %n, [n];
      mov.u32 %t, %tid.x;
  )");
  int number = 0;
  for (const absl::string_view line : absl::StrSplit(body, '\n')) {
    absl::StrAppend(&ptx, ".loc 1 ", ++number, " 0\n", line, "\n");
  }
  return ptx + "ret;\n}\n";
}

std::vector<uint8_t> Pack(const Words& words) {
  std::vector<uint8_t> bytes;
  Append(bytes, words);
  return bytes;
}

CheckedRun::CheckedRun(const std::string& ptx) : module(MustRewrite(ptx)), machine(module.ptx) {
  runtime->mailbox = reinterpret_cast<uint64_t>(mailbox.get());
  runtime->table = runtime->table_copy = reinterpret_cast<uint64_t>(table.data());
  runtime->table_bytes = table.bytes();
  runtime->reserved_shared_bytes = Interpreter::kSharedBase;
}

uint64_t CheckedRun::Allocate(uint64_t size) {
  constexpr uint64_t kMargin = uint64_t{1} << 30;
  const uint64_t begin = Interpreter::kDeviceBase + ((entries_.size() + 1) << 40);
  Add({.begin = begin,
       .end = begin + size,
       .region_begin = begin - kMargin,
       .region_end = begin + size + kMargin,
       .allocated_at = 1});
  return begin;
}

void CheckedRun::Add(const BoundsTable::Entry& entry) {
  entries_.push_back(entry);
  table.Insert(entry);
}

RootBounds CheckedRun::BoundsOf(uint64_t root) const {
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (root < entry->region_begin || root >= entry->region_end) continue;
    return entry->freed_at == 0 ? RootBounds{entry->begin, entry->end} : kUnknownBounds;
  }
  return kUnknownBounds;
}

std::set<CheckedRun::Report> CheckedRun::Launch(const Words& words) {
  const KernelLayout& layout = module.kernels.back();
  std::vector<uint8_t> parameters = Pack(words);
  Append(parameters, LaunchHeader{reinterpret_cast<uint64_t>(runtime.get()),
                                  reinterpret_cast<uint64_t>(node), kLaunch, tag});
  for (const uint32_t offset : layout.root_offsets) Append(parameters, BoundsOf(words[offset / 8]));
  for (const Limit& limit : layout.limits) {
    const uint64_t root = words[layout.root_offsets[limit.root] / 8];
    Append(parameters, Resolve(limit, root, BoundsOf(root)));
  }
  machine.Run(parameters);
  std::map<std::pair<int, Verdict>, uint64_t> counts;
  for (const Record* record = mailbox->records; record->ready != 0; ++record) {
    counts[{module.sites.at(record->site).locations[0].line, record->verdict}] +=
        runtime->tallies[record->tally].count;
  }
  std::set<Report> reports;
  for (const auto& [key, count] : counts) reports.insert({key.first, key.second, count});
  for (const Record& record : mailbox->unknown) {
    if (record.ready == 0) continue;
    reports.insert({module.sites.at(record.site).locations[0].line, record.verdict,
                    runtime->unknown_accesses});
  }
  return reports;
}

std::ostream& operator<<(std::ostream& out, const CheckedRun::Report& report) {
  return out << "line " << report.line << ": verdict " << static_cast<int>(report.verdict) << " x"
             << report.count;
}

}  // namespace cudaguard::instrument
