#include "kernels/product.h"

namespace exo::kernels {
namespace {

int64_t matrices_in(const Tensor& stack) { return stack.rows() / stack.height(); }

// The matrix of `stack` that broadcasting pairs with matrix `index` of `out`.
int64_t paired_matrix(const Tensor& stack, const Tensor& out, int64_t index) {
  int64_t paired = 0, stride = 1;
  auto own = stack.shape.rbegin() + 2, wide = out.shape.rbegin() + 2;
  for (; own != stack.shape.rend(); ++own, ++wide) {
    if (*own > 1) paired += index % *wide * stride;
    stride *= *own;
    index /= *wide;
  }
  return paired;
}

}  // namespace

Product::Product(const Tensor& x, const Tensor& weight, const Tensor* choices, const Tensor& out,
                 int strip_rows)
    : strip_rows_(strip_rows), columns_(out.width()) {
  auto out_row = [&](int64_t row) { return out.at<float>() + row * columns_; };
  rows_.reserve(out.rows());
  if (!choices && weight.shape.size() == 2) {
    for (int64_t row = 0; row < x.rows(); row++) add({x.row<std::byte>(row), out_row(row)}, 0);
    return;
  }

  std::vector<std::pair<int64_t, int64_t>> order(matrices_in(out));  // Of `weight`, and of `out`.
  for (int64_t index = 0; index < std::ssize(order); index++) {
    int64_t matrix = paired_matrix(choices ? *choices : weight, out, index);
    if (choices)
      matrix = std::min<int64_t>(*choices->row<uint32_t>(matrix), matrices_in(weight) - 1);
    order[index] = {matrix, index};
  }
  std::sort(order.begin(), order.end());
  strips_.reserve(order.size());
  const int height = out.height();
  for (auto [matrix, index] : order) {
    int64_t first = paired_matrix(x, out, index) * height;
    for (int row = 0; row < height; row++) {
      add({x.row<std::byte>(first + row), out_row(index * height + row)}, matrix);
    }
  }
}

void Product::add(Row row, int64_t matrix) {
  if (strips_.empty() || strips_.back().matrix != matrix || strips_.back().rows == strip_rows_) {
    strips_.push_back({std::ssize(rows_), 0, matrix});
  }
  strips_.back().rows++;
  rows_.push_back(row);
}

}  // namespace exo::kernels
