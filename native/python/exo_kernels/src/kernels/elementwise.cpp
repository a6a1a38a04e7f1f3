// Arithmetic and activation functions.

#include <cmath>
#include <map>
#include <tuple>
#include <type_traits>

#include "kernels/kernels.h"
#include "simd/simd.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::Ints;
using simd::kLanes;
using simd::select;
using simd::splat;

Floats with_sign_of(Floats x, Floats magnitude) {
  return Floats(Ints(magnitude) ^ (Ints(x) & INT32_MIN));
}

// factor * sigmoid(x), arranged so that the exponential cannot overflow.
Floats times_sigmoid(Floats factor, Floats x) {
  const Floats decay = simd::exp(-simd::abs(x));
  return select(x < 0.0f, factor * decay, factor) / (1.0f + decay);
}

Floats hyperbolic_tangent(Floats x) {
  const Floats decay = simd::exp(simd::abs(x) * -2.0f), square = x * x;
  const Floats series = x + x * square * (square * (2.0f / 15) - 1.0f / 3);
  return select(square < 0.01f, series, with_sign_of(x, (1.0f - decay) / (1.0f + decay)));
}

// Abramowitz and Stegun's 7.1.26, which is within 1.5e-7.
Floats error_function(Floats x) {
  const Floats t = 1.0f / (1.0f + simd::abs(x) * 0.3275911f);
  Floats series = splat(1.061405429f);
  for (float coefficient : {-1.453152027f, 1.421413741f, -0.284496736f, 0.254829592f}) {
    series = simd::multiply_add(series, t, splat(coefficient));
  }
  return with_sign_of(x, 1.0f - series * t * simd::exp(-x * x));
}

Floats root(Floats x) {
  float lanes[kLanes];
  for (int i = 0; i < kLanes; i++) lanes[i] = std::sqrt(x[i]);
  return simd::load(lanes);
}

// A row of an input, whose elements may all be the same one.
template <typename T>
class Operand {
 public:
  Operand(const Tensor& tensor, int64_t row)
      : data_(tensor.row<T>(row)), repeated_(tensor.strides.back() == 0) {}

  auto load(int i, int available) const {
    using Vector = decltype(simd::load(data_));
    if constexpr (std::is_same_v<T, float>) {
      return repeated_ ? splat(*data_) : simd::load(data_ + i, available);
    } else {
      return repeated_ ? Vector{} + *data_ : simd::load(data_ + i, available);
    }
  }

 private:
  const T* data_;
  bool repeated_;
};

template <typename T>
void fill_row(T* to, int width, auto compute) {
  int i = 0;
  for (; i + kLanes <= width; i += kLanes) simd::store(to + i, compute(i, kLanes));
  if (i < width) simd::store(to + i, compute(i, width - i), width - i);
}

// The kernel that applies a function, which captures nothing, to rows of these types.
template <typename... T, typename Function>
Elementwise kernel_of(Function) {
  return [](std::span<const Tensor> in, const Tensor& out) {
    return each_row(out, 8, [in, &out](int64_t row) {
      const Tensor* next = in.data();
      const std::tuple operands{Operand<T>(*next++, row)...};
      fill_row(out.row<float>(row), out.width(), [&](int i, int available) {
        return std::apply([&](auto... each) { return Function{}(each.load(i, available)...); },
                          operands);
      });
    });
  };
}

Elementwise unary(auto function) { return kernel_of<float>(function); }
Elementwise binary(auto function) { return kernel_of<float, float>(function); }

}  // namespace

Elementwise find_elementwise(std::string_view name) {
  using V = Floats;
  static const std::map<std::string_view, Elementwise> kernels = {
      {"Abs", unary([](V x) { return simd::abs(x); })},
      {"Add", binary([](V a, V b) { return a + b; })},
      {"Cube", unary([](V x) { return x * x * x; })},
      {"Divide", binary([](V a, V b) { return a / b; })},
      {"Erf", unary([](V x) { return error_function(x); })},
      {"Exp", unary([](V x) { return select(x > 88.0f, splat(INFINITY), simd::exp(x)); })},
      {"Maximum", binary([](V a, V b) { return select(a == a, select(a > b, a, b), a); })},
      {"Minimum", binary([](V a, V b) { return select(a == a, select(a < b, a, b), a); })},
      {"Multiply", binary([](V a, V b) { return a * b; })},
      {"Negative", unary([](V x) { return -x; })},
      {"Rsqrt", unary([](V x) { return 1.0f / root(x); })},
      {"Select",
       kernel_of<uint8_t, float, float>([](Ints c, V a, V b) { return select(c == 0, b, a); })},
      {"Sigmoid", unary([](V x) { return times_sigmoid(splat(1), x); })},
      {"Sqrt", unary([](V x) { return root(x); })},
      {"Square", unary([](V x) { return x * x; })},
      {"Subtract", binary([](V a, V b) { return a - b; })},
      {"Swiglu", binary([](V gate, V x) { return times_sigmoid(gate, gate) * x; })},
      {"Tanh", unary([](V x) { return hyperbolic_tangent(x); })},
  };
  const auto found = kernels.find(name);
  return found == kernels.end() ? nullptr : found->second;
}

Work convert(const Tensor& x, const Tensor& out) {
  return each_row(out, 4, [&](int64_t row) {
    with_float_type(x.type, [&]<typename T>(T) {
      const int width = x.width();
      auto load = [from = x.row<T>(row)](int i, int available) {
        return simd::load(from + i, available);
      };
      if (out.type == Type::kFloat32) return fill_row(out.at<float>() + row * width, width, load);
      fill_row(out.at<Float16>() + row * width, width,
               [&](int i, int available) { return simd::saturate_to_float16(load(i, available)); });
    });
  });
}

}  // namespace exo::kernels
