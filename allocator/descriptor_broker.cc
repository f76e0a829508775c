#include "allocator/descriptor_broker.h"

#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "base/background_thread.h"

namespace cudaguard {
namespace {

constexpr std::chrono::milliseconds kPauseAfterFailure{10};
constexpr timeval kPatience{.tv_sec = 30};

// A message of one byte with room for one descriptor.
struct Parcel {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

template <typename Attach>
int OpenSocket(uint64_t broker, Attach attach) {
  sockaddr_un address{.sun_family = AF_UNIX};
  std::snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "cudaguard-%016lx", broker);
  const int descriptor = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (TEMP_FAILURE_RETRY(
          attach(descriptor, reinterpret_cast<sockaddr*>(&address), sizeof address)) == 0) {
    return descriptor;
  }
  close(descriptor);
  return -1;
}

bool Receive(int socket, msghdr& message, ssize_t bytes) {
  setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &kPatience, sizeof kPatience);
  return TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) == bytes;
}

void Answer(int client, int (*open)(DescriptorKey)) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 || peer.uid != geteuid())
    return;
  DescriptorKey key;
  iovec data{&key, sizeof key};
  msghdr request{.msg_iov = &data, .msg_iovlen = 1};
  const int descriptor = Receive(client, request, sizeof key) ? open(key) : -1;
  if (descriptor < 0) return;
  Parcel parcel;
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_len = CMSG_LEN(sizeof descriptor);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  sendmsg(client, &parcel.message, MSG_NOSIGNAL);
  close(descriptor);
}

}  // namespace

std::optional<uint64_t> StartDescriptorBroker(int (*open)(DescriptorKey key)) {
  uint64_t id = 0;
  if (getrandom(&id, sizeof id, 0) != sizeof id) return std::nullopt;
  const int listener = OpenSocket(id, bind);
  const auto serve = [listener, open] {
    for (;;) {
      const int client = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
      if (client >= 0) {
        Answer(client, open);
        close(client);
      } else if (errno == EBADF || errno == ENOTSOCK || errno == EINVAL) {
        return;  // The program has closed our socket.
      } else {
        std::this_thread::sleep_for(kPauseAfterFailure);  // It may be out of descriptors for now.
      }
    }
  };
  if (listen(listener, SOMAXCONN) == 0 && StartBackgroundThread("cudaguard-ipc", serve)) return id;
  close(listener);
  return std::nullopt;
}

int FetchDescriptor(uint64_t broker, DescriptorKey key) {
  const int server = OpenSocket(broker, connect);
  if (server < 0) return -1;
  const absl::Cleanup closer = [server] { close(server); };
  Parcel parcel;
  if (send(server, &key, sizeof key, MSG_NOSIGNAL) != sizeof key ||
      !Receive(server, parcel.message, 1))
    return -1;
  int descriptor = -1;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message)) {
    std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  }
  return descriptor;
}

}  // namespace cudaguard
