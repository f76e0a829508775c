// Passes file descriptors between processes of one user, over an abstract Unix socket.
#pragma once

#include <cstdint>
#include <optional>

namespace cudaguard {

struct DescriptorKey {
  uint64_t address = 0;
  uint64_t identity = 0;
};

// Starts a thread that answers each request with `open(key)`, which it closes; -1 refuses.
// Returns the broker's id, or nullopt if it cannot listen.
std::optional<uint64_t> StartDescriptorBroker(int (*open)(DescriptorKey key));

// The caller owns the descriptor. -1 on any failure.
int FetchDescriptor(uint64_t broker, DescriptorKey key);

}  // namespace cudaguard
