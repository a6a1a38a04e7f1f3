// Sums a small array over the ranks of a ring, on the calling thread.
//
// MLX's own sum wakes three more threads and goes round twice, which suits large arrays. A decode
// step makes two sums of a few kilobytes in every layer, and has no core to spare for that.
#pragma once

#include "tensor.h"

namespace exo {

// Connected TCP sockets, which nothing else uses during a sum.
struct Neighbours {
  int previous;
  int next;
  int rank;
  int ranks;
};

// Every rank adds the parts in the same order, and so gets the same bits.
//
// A kernel cannot throw. If a connection fails, this closes both and leaves the sum wrong: the
// caller must use them again, by a means that reports errors, before it trusts a result.
void ring_sum(const Tensor& part, const Neighbours& ring, const Tensor& out);

}  // namespace exo
