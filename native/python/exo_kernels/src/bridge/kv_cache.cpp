#include "bridge/kv_cache.h"

#include <cstring>
#include <stdexcept>

#include "bridge/operations.h"
#include "mlx/ops.h"
#include "mlx/transforms.h"

namespace exo::operations {
namespace {

constexpr int kGroup = 32;

bool is_kv_scheme(int bits) { return on_cpu() && (bits == 4 || bits == 8); }

// The detail of a node that stores.
struct Stored {
  const KvBuffers* buffers;
};

}  // namespace

MaybeArray encode_kv(const mx::array& x, int bits) {
  if (!is_kv_scheme(bits) || !is_activation(x) || x.shape(-1) % kGroup != 0) return {};
  auto prepare = [](const Tensors& in, const Tensor& out) {
    return kernels::encode_kv(in[0], out);
  };
  const int words = x.shape(-1) / kGroup * (bits + 1);
  return defer({"ExoEncodeKv", Kind::kRows, with_width(words), prepare, mx::uint32}, {x});
}

MaybeArray decode_kv(const mx::array& rows, int bits) {
  if (!is_kv_scheme(bits) || rows.dtype() != mx::uint32 || rows.ndim() == 0) return {};
  if (rows.size() == 0 || rows.shape(-1) % (bits + 1) != 0) return {};
  auto prepare = [](const Tensors& in, const Tensor& out) {
    return kernels::decode_kv(in[0], out);
  };
  const int width = rows.shape(-1) / (bits + 1) * kGroup;
  Kernel kernel = {"ExoDecodeKv", Kind::kRows, with_width(width), prepare, mx::float16};
  kernel.detail = Decoded{};
  return defer(std::move(kernel), {rows});
}

void KvBuffers::clear() {
  sequences.clear();
  ends.clear();
}

void KvBuffers::add(const mx::array& buffer, int end, int length) {
  const bool fits = buffer.ndim() == 4 && buffer.shape(1) == rows[2] && buffer.shape(3) == rows[3];
  if (!fits || end < rows[1] || end > length || length > buffer.shape(2)) {
    throw std::invalid_argument("a KV cache does not fit the step");
  }
  sequences.push_back(kernels::Heads::of(borrow(buffer), 0));
  sequences.back().length = length;
  ends.push_back(end);
}

bool KvBuffers::is_writable(const mx::array& buffer) const {
  return buffer.dtype() == type && is_aligned(buffer) && buffer.is_donatable();
}

void KvBuffers::make_writable(mx::array& buffer) const {
  if (buffer.dtype() != type) {
    buffer.overwrite_descriptor(type == mx::float16 && is_float(buffer) ? convert(buffer, type)
                                                                        : mx::astype(buffer, type));
  }
  mx::eval(buffer);
  if (is_writable(buffer)) return;
  const mx::array copy = allocated(buffer.shape(), buffer.dtype());
  kernels::copy(borrow(buffer), borrow(copy));
  buffer.overwrite_descriptor(copy);
}

mx::array kv_store(KvBuffers& buffers, const mx::array& rows) {
  if (rows.ndim() != 4 || rows.size() == 0)
    throw std::invalid_argument("these are no keys or values");
  buffers.type = rows.dtype(), buffers.rows = rows.shape();
  auto prepare = [&buffers](const Tensors& in, const Tensor& out) {
    const Tensor& x = in[0];
    auto store = [&](int64_t begin, int64_t end) {
      const int length = x.shape[1], heads = x.shape[2];
      for (int64_t token = begin / heads; token * heads < end; token++) {
        const int sequence = token / length,
                  position = buffers.ends[sequence] - length + token % length;
        const kernels::Heads& to = buffers.sequences[sequence];
        const std::byte* from = x.row<std::byte>(token * heads);
        for (int head = std::max<int64_t>(begin - token * heads, 0);
             head < std::min<int64_t>(end - token * heads, heads); head++) {
          std::memcpy(to.row(head, position), from + head * x.strides[2] * x.item_bytes,
                      to.row_bytes);
        }
      }
    };
    return Work{out.rows(), 8 * x.width(), store};
  };
  Kernel kernel = {"ExoKvStore", Kind::kRows, with_width(1), prepare, mx::uint8};
  kernel.detail = Stored{&buffers};
  return defer(std::move(kernel), {rows});
}

mx::array kv_fetch(const mx::array& stored, int length) {
  const auto* store = detail_of<Stored>(stored);
  if (!store) throw std::invalid_argument("kv_fetch takes what kv_store gave");
  const KvBuffers* buffers = store->buffers;
  auto prepare = [buffers, length](const Tensors&, const Tensor& out) {
    return kernels::each_row(out, 8, [&out, buffers, length](int64_t row) {
      const kernels::Heads& from = buffers->sequences[row / length / out.shape[1]];
      const int position = row % length - (length - from.length);
      std::byte* to = out.at<std::byte>() + row * from.row_bytes;
      position < 0 ? std::memset(to, 0, from.row_bytes)
                   : std::memcpy(to, from.row(row / length % from.count, position), from.row_bytes);
    });
  };
  const mx::array& rows = stored.inputs()[0];
  const mx::Shape shape = {rows.shape(0), rows.shape(2), length, rows.shape(3)};
  Kernel kernel = {"ExoKvFetch", Kind::kOther, fixed(shape), prepare, rows.dtype()};
  kernel.detail = Fetched{buffers};
  return defer(std::move(kernel), {stored});
}

mx::array kv_mask(const mx::array& offsets, int queries, int length, int window) {
  auto prepare = [=](const Tensors& in, const Tensor& out) {
    return kernels::each_row(out, 1, [=, &in, &out](int64_t row) {
      const int query = row % queries, end = length - queries + query + 1;
      const int seen = in[0].at<int32_t>()[row / queries] + query + 1;
      bool* allowed = out.row<bool>(row);
      std::fill_n(allowed, length, false);
      std::fill(allowed + end - std::min({seen, end, window ? window : end}), allowed + end, true);
    });
  };
  const mx::Shape shape = {offsets.shape(0), 1, queries, length};
  Kernel kernel = {"ExoKvMask", Kind::kOther, fixed(shape), prepare, mx::bool_};
  kernel.detail = CausalMask{window};
  return defer(std::move(kernel), {offsets});
}

}  // namespace exo::operations
