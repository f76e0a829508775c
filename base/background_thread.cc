#include "base/background_thread.h"

#include <pthread.h>

#include <csignal>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"

namespace cudaguard {

bool StartBackgroundThread(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &previous, nullptr); };
  try {
    std::thread thread(std::move(body));
    pthread_setname_np(thread.native_handle(), name);
    thread.detach();
    return true;
  } catch (const std::system_error&) {
    return false;
  }
}

}  // namespace cudaguard
