// Compares the kernels with plain loops. It needs no MLX, so it runs under an emulator.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <deque>
#include <random>
#include <string>

#include "kernels/kernels.h"
#include "pool.h"

namespace {

using namespace exo;
using namespace exo::kernels;

constexpr double kExact = 1e-5;
constexpr double kRounded = 0.015;  // What rounding the activations to 8 bits may cost.
constexpr Type kFloatTypes[] = {Type::kFloat32, Type::kBFloat16, Type::kFloat16};

std::mt19937 generator(7);
int checks = 0, failures = 0;

// A contiguous tensor of zeros that lives as long as the program.
Tensor zeros(Type type, std::vector<int> shape) {
  static std::deque<std::vector<std::byte>> buffers;
  const int bytes = type == Type::kUint8                                ? 1
                    : type == Type::kBFloat16 || type == Type::kFloat16 ? 2
                                                                        : 4;
  std::vector<int64_t> strides(shape.size(), 1);
  for (int axis = shape.size() - 1; axis > 0; axis--)
    strides[axis - 1] = strides[axis] * shape[axis];
  return {buffers.emplace_back(strides[0] * shape[0] * bytes).data(), type, bytes, shape, strides};
}

int64_t size(const Tensor& t) { return t.rows() * t.width(); }

// Floats have either sign and a magnitude from 1/4 to 1. Bytes are small floats' scales near 1.
Tensor random(Type type, std::vector<int> shape, int least_byte = 0) {
  Tensor t = zeros(type, shape);
  for (int64_t i = 0; i < size(t); i++) {
    const uint32_t bits = generator(), sign = bits & 0x80000000;
    const uint32_t as_float = sign | (0x3e800000 + (bits & 0xffffff));
    if (type == Type::kUint8) t.at<uint8_t>()[i] = least_byte + bits % 4;
    if (type == Type::kUint32) t.at<uint32_t>()[i] = bits;
    if (type == Type::kFloat32) t.at<uint32_t>()[i] = as_float;
    if (type == Type::kBFloat16) t.at<uint16_t>()[i] = as_float >> 16;
    if (type == Type::kFloat16) t.at<uint16_t>()[i] = sign >> 16 | (0x3400 + (bits & 0x7ff));
  }
  return t;
}

double small_float(int code, int exponent_bits, int fraction_bits) {
  const int fraction = code % (1 << fraction_bits);
  const int exponent = (code >> fraction_bits) % (1 << exponent_bits);
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const double magnitude = std::ldexp(fraction + (exponent > 0 ? 1 << fraction_bits : 0),
                                      std::max(exponent, 1) - bias - fraction_bits);
  return code >> (exponent_bits + fraction_bits) ? -magnitude : magnitude;
}

double element(const Tensor& t, int64_t i) {
  if (t.type == Type::kBFloat16) return small_float(t.at<uint16_t>()[i], 8, 7);
  if (t.type == Type::kFloat16) return small_float(t.at<uint16_t>()[i], 5, 10);
  return t.at<float>()[i];
}

int code_at(const Tensor& codes, int64_t i, int bits) {
  int code = 0;
  for (int64_t bit = (i + 1) * bits - 1; bit >= i * bits; bit--) {
    code = 2 * code + (codes.at<uint8_t>()[bit / 8] >> bit % 8 & 1);
  }
  return code;
}

// No element of `got` is off by more than `tolerance` times the largest.
void expect(const std::string& name, const Tensor& got, double tolerance, auto want) {
  double largest = 0, worst = 0;
  for (int64_t i = 0; i < size(got); i++) {
    const double wanted = want(i), error = std::abs(element(got, i) - wanted);
    largest = std::max(largest, std::abs(wanted));
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  checks++;
  if (worst <= tolerance * largest) return;
  failures++;
  std::printf("%s: off by %g, of %g\n", name.c_str(), worst, largest);
}

// Whole panels and tiles, and a part of each.
constexpr int kColumns = 45, kRows = 23;

// `weight_at` gives an element of the matrix that `multiply` multiplies by.
void check_product(const std::string& name, int depth, double tolerance, auto multiply,
                   auto weight_at) {
  std::vector<double> weights(kColumns * depth);
  for (size_t i = 0; i < weights.size(); i++) weights[i] = weight_at(i);
  const Tensor x = random(Type::kFloat32, {kRows, depth});
  const Tensor out = zeros(Type::kFloat32, {kRows, kColumns});
  // Some builds round to bfloat16.
  for (int64_t i = 0; i < size(x); i++) x.at<uint32_t>()[i] &= 0xffff0000;
  // Rounding leaves the first row as it is, so that a wrong code cannot hide in the tolerance.
  for (int k = 0; k < depth; k++) x.at<float>()[k] = std::copysign(1.0f, x.at<float>()[k]);
  auto want = [&](int64_t i) {
    double sum = 0;
    for (int k = 0; k < depth; k++) {
      sum += element(x, i / kColumns * depth + k) * weights[i % kColumns * depth + k];
    }
    return sum;
  };
  multiply(x, out);
  expect(name, out, tolerance, want);

  Tensor first = x;
  first.shape[0] = 1;
  const Tensor alone = zeros(Type::kFloat32, {1, kColumns});
  multiply(first, alone);
  expect(name + ", one row", alone, kExact, want);
  expect(name + ", alone and in a batch", alone, 0, [&](int64_t i) { return element(out, i); });
}

void check_dense(Type type) {
  const Tensor weight = random(type, {kColumns, 77});
  check_product(
      "dense", 77, kExact, [&](auto& x, auto& out) { dense_matmul(x, weight, nullptr, out).run(); },
      [&](int64_t i) { return element(weight, i); });
}

void multiply_packed(const Tensor& x, const std::vector<Tensor>& parts, int bits, int group_size,
                     const Tensor& out) {
  const Quantization scheme = {kColumns, x.width(), bits, group_size, parts[1].type};
  const Tensor packed =
      zeros(Type::kUint32, {int(divide_up(kColumns, panel_columns())), panel_words(scheme)});
  const Tensor rounded = zeros(Type::kUint32, {x.height(), rounded_words(x.width())});
  pack(parts, scheme, packed).run();
  kernels::round(x, rounded).run();
  integer_matmul(rounded, packed, scheme, nullptr, out).run();
}

void check_affine(Type type, int bits, int group_size, int groups) {
  const int depth = groups * group_size;
  const Tensor codes = random(Type::kUint32, {kColumns, depth * bits / 32});
  const Tensor scales = random(type, {kColumns, groups}), biases = random(type, {kColumns, groups});
  check_product(
      "affine, " + std::to_string(bits) + " bits", depth, kRounded,
      [&](auto& x, auto& out) {
        multiply_packed(x, {codes, scales, biases}, bits, group_size, out);
      },
      [&](int64_t i) {
        return element(scales, i / group_size) * code_at(codes, i, bits) +
               element(biases, i / group_size);
      });
}

void check_small_floats(const std::string& mode, int bits, int group_size) {
  constexpr int kDepth = 352;
  const bool exponents = mode != "nvfp4", integers = mode == "mxfp4";
  const Tensor codes = random(Type::kUint32, {kColumns, kDepth * bits / 32});
  const Tensor scales = random(Type::kUint8, {kColumns, kDepth / group_size}, exponents ? 126 : 54);
  check_product(
      mode, kDepth, integers ? kRounded : kExact,
      [&](auto& x, auto& out) {
        if (integers) return multiply_packed(x, {codes, scales}, bits, group_size, out);
        minifloat_matmul(x, codes, scales, bits, nullptr, out).run();
      },
      [&](int64_t i) {
        const int scale = scales.at<uint8_t>()[i / group_size];
        return small_float(code_at(codes, i, bits), bits / 2, bits / 2 - 1) *
               (exponents ? std::ldexp(1, scale - 127) : small_float(scale, 4, 3));
      });
}

void attend(const Tensor& queries, const Tensor& keys, const Tensor& values, const Tensor& sink,
            const Tensor& out) {
  const Heads key_heads[] = {Heads::of(keys, 0)}, value_heads[] = {Heads::of(values, 0)};
  attention({queries, key_heads, value_heads, nullptr, &sink, true, 0, 0.5f}, out);
}

void check_attention(Type type, int width) {
  constexpr int kQueries = 7, kKeys = 275;
  const Tensor queries = random(Type::kFloat32, {1, 1, kQueries, width});
  const Tensor keys = random(type, {1, 1, kKeys, width}), values = random(type, keys.shape);
  const Tensor sink = random(Type::kFloat32, {1});
  const Tensor out = zeros(Type::kFloat32, {1, kQueries, 1, width});
  attend(queries, keys, values, sink, out);
  expect("attention", out, kExact, [&](int64_t i) {
    const int query = i / width;
    double sum = 0, total = std::exp(element(sink, 0));
    for (int key = 0; key <= kKeys - kQueries + query; key++) {
      double score = 0;
      for (int d = 0; d < width; d++) {
        score += element(queries, query * width + d) * element(keys, key * width + d);
      }
      sum += std::exp(0.5 * score) * element(values, key * width + i % width);
      total += std::exp(0.5 * score);
    }
    return sum / total;
  });

  const Tensor second = zeros(Type::kFloat32, {1, 1, 1, width}),
               alone = zeros(second.type, second.shape);
  std::copy_n(queries.row<float>(1), width, second.at<float>());
  Tensor seen_keys = keys, seen_values = values;
  seen_keys.shape[2] = seen_values.shape[2] = kKeys - kQueries + 2;
  attend(second, seen_keys, seen_values, sink, alone);
  expect("attention, alone and in a chunk", alone, 0,
         [&](int64_t i) { return element(out, width + i); });
}

void check_row_operations() {
  constexpr int kWidth = 43;
  const Tensor x = random(Type::kFloat32, {kWidth}), y = random(x.type, x.shape);
  const Tensor out = zeros(x.type, x.shape), halves = zeros(Type::kFloat16, x.shape);

  const std::vector both = {x, y};
  find_elementwise("Swiglu")(both, out).run();
  expect("swiglu", out, kExact,
         [&](int64_t i) { return element(x, i) / (1 + std::exp(-element(x, i))) * element(y, i); });

  double squares = 0;
  for (int i = 0; i < kWidth; i++) squares += element(x, i) * element(x, i);
  rms_norm(x, &y, 0, out).run();
  expect("rms_norm", out, kExact,
         [&](int64_t i) { return element(x, i) * element(y, i) / std::sqrt(squares / kWidth); });

  convert(x, halves).run();
  expect("to_float16", halves, 0x1p-11, [&](int64_t i) { return element(x, i); });
}

void check_quantized_kv(int bits) {
  const Tensor x = random(Type::kFloat32, {3, 96}),
               rows = zeros(Type::kUint32, {3, 3 * (bits + 1)});
  const Tensor out = zeros(Type::kFloat16, x.shape);
  encode_kv(x, rows).run();
  decode_kv(rows, out).run();
  expect("quantized KV", out, 1.3 / ((1 << bits) - 1), [&](int64_t i) { return element(x, i); });
}

// The scores rise in pairs, so each filter keeps a run at the end, and may cut a pair.
void check_sampling() {
  constexpr int kWidth = 1002;
  const std::vector<Sampling> rows = {{0, 0, 1, 0, 0},
                                      {0, 301, 1, 1, 0},
                                      {0, 0, 0.5, 1, 0},
                                      {0.1, 0, 1, 1, 0},
                                      {0, 3, 1, 1, 0.999}};
  const int wanted[] = {1000, 700, 864, 540, 1001};
  const Tensor scores = zeros(Type::kFloat32, {int(rows.size()), kWidth});
  for (int64_t i = 0; i < size(scores); i++) scores.at<float>()[i] = i % kWidth / 2 * 0.01f;
  const Tensor tokens = zeros(Type::kInt32, {int(rows.size())});
  const Tensor out = zeros(Type::kFloat32, tokens.shape);
  sample(scores, rows, tokens);
  std::copy_n(tokens.at<int32_t>(), rows.size(), out.at<float>());
  expect("sample", out, 0, [&](int64_t i) { return wanted[i]; });
}

}  // namespace

int main() {
  set_threads(2);
  for (Type type : kFloatTypes) {
    check_dense(type);
    check_attention(type, 64);
    check_attention(type, 76);
    for (int bits : {1, 2, 3, 4, 5, 6, 8}) {
      check_affine(type, bits, 32, 11);
      check_affine(type, bits, 64, 8);
      check_affine(type, bits, 128, 3);
    }
  }
  check_small_floats("mxfp4", 4, 32);
  check_small_floats("mxfp8", 8, 32);
  check_small_floats("nvfp4", 4, 16);
  check_row_operations();
  check_quantized_kv(4);
  check_quantized_kv(8);
  check_sampling();
  std::printf("%d of %d checks passed\n", checks - failures, checks);
  return failures > 0;
}
