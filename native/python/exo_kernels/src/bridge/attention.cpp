#include "bridge/attention.h"

#include "bridge/kv_cache.h"
#include "mlx/ops.h"

namespace exo::operations {
namespace {

bool covers_heads(const mx::array& queries, const mx::array& keys, const mx::array& values) {
  for (const mx::array* a : {&queries, &keys, &values}) {
    if (!is_float(*a) || a->ndim() != 4 || a->size() == 0) return false;
    if (a->shape(0) != queries.shape(0)) return false;
  }
  return queries.shape(1) % keys.shape(1) == 0 && queries.shape(3) == keys.shape(3) &&
         keys.shape(1) == values.shape(1) && keys.shape(2) == values.shape(2);
}

// The kernel reads quantized rows itself.
const mx::array& undecoded(const mx::array& heads) {
  return detail_of<Decoded>(heads) ? heads.inputs()[0] : heads;
}

std::vector<kernels::Heads> heads_in(const Tensor& cache) {
  std::vector<kernels::Heads> sequences;
  for (int i = 0; i < cache.shape[0]; i++) sequences.push_back(kernels::Heads::of(cache, i));
  return sequences;
}

struct Options {
  float scale;
  bool causal = false;
  int window = 0;
  bool masked = false;
  // Of a captured cache, or null.
  const KvBuffers* keys = nullptr;
  const KvBuffers* values = nullptr;

  // The inputs are queries, keys, values, any mask and any sinks.
  void run(const Tensors& in, const Tensor& out) const {
    auto attend = [&](const auto& key_heads, const auto& value_heads) {
      kernels::attention({in[0], key_heads, value_heads, masked ? &in[3] : nullptr,
                          optional_input(in, 3 + masked), causal, window, scale},
                         out);
    };
    keys ? attend(keys->sequences, values->sequences) : attend(heads_in(in[1]), heads_in(in[2]));
  }
};

}  // namespace

MaybeArray attention(const mx::array& queries, const mx::array& keys, const mx::array& values,
                     float scale, const Mask& mask, const MaybeArray& sinks) {
  if (!is_activation(queries) || !covers_heads(queries, keys, values)) return {};
  if (sinks && !is_float_vector(*sinks, queries.shape(1))) return {};
  const auto* named = std::get_if<std::string>(&mask);
  const auto* given = std::get_if<mx::array>(&mask);
  if (named && (*named != "causal" || queries.shape(2) > keys.shape(2))) return {};

  Arrays inputs = {queries, undecoded(keys), undecoded(values)};
  Options options = {scale, named != nullptr};
  const auto *own_keys = detail_of<Fetched>(inputs[1]), *own_values = detail_of<Fetched>(inputs[2]);
  const auto* causal = given ? detail_of<CausalMask>(*given) : nullptr;
  if (own_keys && own_values && (causal || !given)) {
    options.keys = own_keys->buffers;
    options.values = own_values->buffers;
    if (causal) options.causal = true, options.window = causal->window;
    inputs = {queries, inputs[1].inputs()[0], inputs[2].inputs()[0]};
  } else if (given) {
    const mx::Shape scores = {queries.shape(0), queries.shape(1), queries.shape(2), keys.shape(2)};
    const bool boolean = given->dtype() == mx::bool_;
    if (!(boolean || is_float(*given)) || !broadcasts_to(*given, scores)) return {};
    inputs.push_back(mx::broadcast_to(boolean ? *given : mx::astype(*given, mx::float32), scores));
    options.masked = true;
  }
  if (sinks) inputs.push_back(mx::astype(*sinks, mx::float32));

  auto shape = [width = values.shape(3)](const Arrays& in) {
    return mx::Shape{in[0].shape(0), in[0].shape(2), in[0].shape(1), width};
  };
  auto prepare = [options](const Tensors& in, const Tensor& out) {
    return whole([&] { options.run(in, out); });
  };
  // Models undo this transposition to join the heads, which then needs no copy.
  return mx::swapaxes(defer({"ExoAttention", Kind::kOther, shape, prepare}, std::move(inputs)), 1,
                      2);
}

}  // namespace exo::operations
