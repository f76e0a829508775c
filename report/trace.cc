#include "report/trace.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <ctime>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "base/mutex.h"
#include "base/thread_id.h"
#include "report/output.h"
#include "report/text.h"

namespace cudaguard {
namespace {

using Json = nlohmann::json;

constexpr size_t kFlushSize = size_t{256} << 10;
constexpr absl::string_view kOpening = "{\"traceEvents\":[\n", kClosing = "\n]}\n";
// Above every thread id.
constexpr uint64_t kFirstStreamTrack = uint64_t{1} << 23;

// Viewers drop a slice that partly overlaps another on its track, and kernels of one stream can
// overlap. So a stream has further lanes, this many track ids apart.
constexpr uint64_t kLaneStride = uint64_t{1} << 24;
constexpr size_t kMostLanes = 64;

struct Interval {
  uint64_t start = 0, end = 0;
};

struct Trace {
  Mutex mutex{LockRank::kLeaf};
  std::string path;
  std::string pending;                                        // Events, each after ",\n".
  std::map<uint32_t, std::vector<Interval>> lanes_by_stream;  // The latest kernel in each.
};

std::atomic<Trace*> trace{nullptr};

// Writes over the file's closing brackets, so that it is valid JSON after every flush, whichever
// process made it. Returns 0 or an errno value.
int Flush(Trace& state) {
  if (state.pending.empty()) return 0;
  const absl::Cleanup forget = [&state, saved = errno] {
    state.pending.clear();
    errno = saved;
  };
  const int file = open(state.path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  const absl::Cleanup closer = [file] {
    flock(file, LOCK_UN);  // A child forked meanwhile would keep the lock past the close.
    close(file);
  };
  TEMP_FAILURE_RETRY(flock(file, LOCK_EX));
  const off_t closing_at = lseek(file, 0, SEEK_END) - static_cast<off_t>(kClosing.size());
  std::string tail(kClosing.size(), '\0');
  const bool continues = pread(file, tail.data(), tail.size(), closing_at) > 0 && tail == kClosing;
  const off_t start = continues ? closing_at : 0;
  const auto replace_tail = [&](absl::string_view text) {
    lseek(file, start, SEEK_SET);
    const int error = WriteAll(file, text);
    return error == 0 && ftruncate(file, start + static_cast<off_t>(text.size())) != 0 ? errno
                                                                                       : error;
  };
  const int error =
      replace_tail(continues ? absl::StrCat(state.pending, kClosing)
                             : absl::StrCat(kOpening, state.pending.substr(2), kClosing));
  if (error != 0 && continues) replace_tail(kClosing);
  return error == ENOSPC ? 0 : error;
}

void Add(Json event, uint64_t track = QueryThreadId()) {
  Trace* state = trace;
  if (state == nullptr) return;
  event["pid"] = getpid();
  event["tid"] = track;
  const std::string text = event.dump(-1, ' ', false, Json::error_handler_t::replace);
  const std::lock_guard lock(state->mutex);
  absl::StrAppend(&state->pending, ",\n", text);
  if (state->pending.size() >= kFlushSize) Flush(*state);
}

double Microseconds(uint64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1000; }

Json Label(const char* what, absl::string_view name) {
  return {{"ph", "M"}, {"name", what}, {"args", {{"name", std::string(name)}}}};
}

Json Instant(const char* category, absl::string_view name, Json arguments) {
  return {{"ph", "i"},
          {"s", "t"},
          {"cat", category},
          {"name", std::string(name)},
          {"ts", Microseconds(TraceClock())},
          {"args", std::move(arguments)}};
}

Json Span(const char* category, absl::string_view name, uint64_t start, uint64_t end) {
  return {{"ph", "X"},
          {"cat", category},
          {"name", std::string(name)},
          {"ts", Microseconds(start)},
          {"dur", Microseconds(end - start)}};
}

}  // namespace

bool IsTracing() { return trace.load(std::memory_order_relaxed) != nullptr; }

uint64_t TraceClock() {
  timespec now = {};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * uint64_t{1'000'000'000} + now.tv_nsec;
}

void TraceLaunch(const LaunchInfo& launch) {
  Add(Instant("launch", launch.kernel,
              {{"grid", launch.grid},
               {"block", launch.block},
               {"api", launch.api},
               {"stream", absl::StrCat("0x", absl::Hex(launch.stream))}}));
}

void TraceKernelRun(absl::string_view kernel, uint32_t stream_id, uint64_t start, uint64_t end) {
  Trace* state = trace;
  if (state == nullptr) return;
  std::unique_lock lock(state->mutex);
  std::vector<Interval>& lanes = state->lanes_by_stream[stream_id];
  const auto is_free = [&](const Interval& last) { return last.end <= start || end <= last.start; };
  const size_t lane =
      std::min<size_t>(std::ranges::find_if(lanes, is_free) - lanes.begin(), kMostLanes - 1);
  const bool is_new = lane == lanes.size();
  (is_new ? lanes.emplace_back() : lanes[lane]) = {start, end};
  lock.unlock();
  const uint64_t track = kFirstStreamTrack + stream_id + lane * kLaneStride;
  if (is_new)
    Add(Label("thread_name", absl::StrCat("stream ", stream_id, lane > 0 ? ", overlapping" : "")),
        track);
  Add(Span("kernel", kernel, start, end), track);
}

TracedCall::~TracedCall() {
  if (start_ != 0) Add(Span("library", api_, start_, TraceClock()));
}

int StartTrace(const std::string& path, absl::string_view process_name) {
  auto* state = new Trace{.path = AbsolutePath(path)};
  trace = state;
  Add(Label("process_name", process_name));
  const std::lock_guard lock(state->mutex);
  return Flush(*state);
}

void TraceFinding(const Finding& finding) {
  if (!IsTracing()) return;
  Add(Instant("finding", NameOf(finding.kind),
              {{"severity", NameOf(finding.severity)},
               {"message", finding.message},
               {"location", LocationOf(finding)}}));
  FlushTrace();
}

void FlushTrace() {
  Trace* state = trace;
  if (state == nullptr) return;
  const std::lock_guard lock(state->mutex);
  Flush(*state);
}

void ForgetTraceAfterFork() { trace = nullptr; }

}  // namespace cudaguard
