#include "ring_sum.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <span>
#include <thread>

namespace exo {
namespace {

using Clock = std::chrono::steady_clock;
using Bytes = std::span<std::byte>;

// Ranks arrive about this close together, and waking from a sleep costs more than waiting.
constexpr std::chrono::microseconds kPatience{1000};

// Takes what a call has moved off the front of `left`, and reports whether the socket still works.
bool advance(Bytes& left, ssize_t moved) {
  if (moved > 0) left = left.subspan(moved);
  return moved > 0 || (moved < 0 && (errno == EAGAIN || errno == EINTR));
}

// Both at once, or every rank could be waiting for room to send.
bool pass_on(const Neighbours& ring, Bytes outgoing, Bytes incoming) {
  const auto sleep_from = Clock::now() + kPatience;
  while (true) {
    if (!outgoing.empty()) {
      ssize_t sent = send(ring.next, outgoing.data(), outgoing.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (!advance(outgoing, sent)) return false;
    }
    if (!incoming.empty()) {
      ssize_t received = recv(ring.previous, incoming.data(), incoming.size(), MSG_DONTWAIT);
      if (!advance(incoming, received)) return false;
    }
    if (outgoing.empty() && incoming.empty()) return true;

    if (Clock::now() < sleep_from) {
      std::this_thread::yield();
    } else {
      pollfd awaited[] = {{outgoing.empty() ? -1 : ring.next, POLLOUT, 0},
                          {incoming.empty() ? -1 : ring.previous, POLLIN, 0}};
      poll(awaited, 2, -1);
    }
  }
}

}  // namespace

void ring_sum(const Tensor& part, const Neighbours& ring, const Tensor& out) {
  const int64_t size = part.rows() * part.width();
  std::vector<float> parts(ring.ranks * size);
  auto part_of = [&](int rank) {
    return std::span(parts).subspan((rank + ring.ranks) % ring.ranks * size, size);
  };
  for (int64_t row = 0; row < part.rows(); row++) {
    std::copy_n(part.row<float>(row), part.width(), &part_of(ring.rank)[row * part.width()]);
  }
  for (int from = ring.rank; from > ring.rank - ring.ranks + 1; from--) {
    if (!pass_on(ring, as_writable_bytes(part_of(from)), as_writable_bytes(part_of(from - 1)))) {
      shutdown(ring.previous, SHUT_RDWR);
      shutdown(ring.next, SHUT_RDWR);
      break;
    }
  }
  float* sum = out.at<float>();
  std::ranges::copy(part_of(0), sum);
  for (int rank = 1; rank < ring.ranks; rank++) {
    std::transform(sum, sum + size, part_of(rank).begin(), sum, std::plus<>());
  }
}

}  // namespace exo
