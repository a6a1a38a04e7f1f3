// KV caches: their quantized rows, and the nodes that stand for them in a captured step.
//
// To a model, a captured cache looks like mlx-lm's batch cache: one array for all sequences, padded
// on the left to a fixed length, with a mask. Attention looks through both, to each sequence's own
// buffer. The padded copy is made only for a model that does something else with it.
#pragma once

#include <memory>

#include "bridge/coverage.h"
#include "kernels/kernels.h"

namespace exo::operations {

MaybeArray encode_kv(const mx::array& x, int bits);
MaybeArray decode_kv(const mx::array& rows, int bits);

// The detail of a node that decodes.
struct Decoded {};

// One layer's keys or its values, for each sequence of the step that is about to run. The nodes
// that use it do not keep it alive.
struct KvBuffers {
  mx::Dtype type = mx::float16;
  mx::Shape rows;  // Of those that the step stores.
  std::vector<kernels::Heads> sequences;
  std::vector<int> ends;  // Of the new rows. In a ring, older ones follow.

  // Whether a buffer is in memory, aligned, of that type, and shared with no other array. One that
  // a GPU prefilled may have another type.
  bool is_writable(const mx::array& buffer) const;
  void make_writable(mx::array& buffer) const;

  void clear();
  void add(const mx::array& buffer, int end, int length);
};

// Writes new rows, [batch, position, head, width], into the buffers. Its value means nothing.
mx::array kv_store(KvBuffers& buffers, const mx::array& rows);

// What the buffers hold after that, as [batch, head, length, width].
mx::array kv_fetch(const mx::array& stored, int length);

struct Fetched {
  const KvBuffers* buffers;
};

// The causal mask for that, as [batch, 1, queries, length]. A `window` of 0 has no limit.
mx::array kv_mask(const mx::array& offsets, int queries, int length, int window);

struct CausalMask {
  int window;
};

}  // namespace exo::operations
