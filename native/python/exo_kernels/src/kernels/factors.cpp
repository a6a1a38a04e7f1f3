#include "kernels/factors.h"

#include <type_traits>

#include "kernels/code_formats.h"

namespace exo::kernels {
namespace {

using simd::Floats;
using simd::Ints;
using simd::kLanes;
using simd::PerLane;
using simd::Rows;

// Transposes eight groups from `first` on. Bytes come out as integers, in the bits of the floats.
template <typename T>
void read_eight(const Rows& rows, int first, PerLane<Floats>& out) {
  if constexpr (sizeof(T) == 1 || std::is_same_v<T, BFloat16>) {
    // These are widened by shifting, so it takes fewer steps to transpose them while packed.
    constexpr int kPerWord = 4 / sizeof(T);
    const auto words = simd::load_transposed<kLanes / kPerWord>(rows, first * sizeof(T));
    for (int i = 0; i < kLanes; i++) {
      const Ints word = words[i / kPerWord];
      if constexpr (sizeof(T) == 1) {
        out[i] = Floats((word >> (i % 4 * 8)) & 0xff);
      } else {
        out[i] = Floats(i % 2 == 0 ? word << 16 : word & ~0xffff);
      }
    }
  } else {
    PerLane<Floats> by_column;
    for (int i = 0; i < kLanes; i++) {
      by_column[i] = simd::load(reinterpret_cast<const T*>(rows[i]) + first);
    }
    const PerLane<Floats> by_group = simd::transpose(by_column);
    for (int i = 0; i < kLanes; i++) out[i] = by_group[i];
  }
}

// Reads the fewer than eight groups that end a row, and nothing past them.
template <typename T>
[[gnu::noinline]] void read_last(const Rows& rows, int first, int groups, PerLane<Floats>& out) {
  if (groups >= kLanes) {
    read_eight<T>(rows, groups - kLanes, out);
    const int count = groups - first;
    for (int i = 0; i < kLanes; i++) out[i] = i < count ? out[i + kLanes - count] : Floats{};
    return;
  }
  T padded[kLanes][kLanes]{};
  Rows padded_rows;
  for (int i = 0; i < kLanes; i++) {
    std::memcpy(padded[i], rows[i], groups * sizeof(T));
    padded_rows[i] = reinterpret_cast<const std::byte*>(padded[i]);
  }
  read_eight<T>(padded_rows, 0, out);
}

template <typename T>
void read_groups(const Rows& rows, int first, int groups, PerLane<Floats>& out) {
  simd::prefetch(rows.back(), (groups + kLanes * first) * sizeof(T), kLanes * kLanes * sizeof(T));
  if (first + kLanes <= groups) return read_eight<T>(rows, first, out);
  read_last<T>(rows, first, groups, out);
}

}  // namespace

FactorReader::FactorReader(const QuantizedWeight& weight, int64_t matrix)
    : type_(weight.scales.type),
      groups_(weight.scales.width()),
      scales_(weight.scales, matrix),
      biases_(weight.biases ? *weight.biases : weight.scales, matrix) {}

[[gnu::flatten]] void FactorReader::read(int first_group, Factors& out) const {
  if (type_ == Type::kUint8) {
    read_groups<uint8_t>(scale_rows_, first_group, groups_, out.scales);
    for (int i = 0; i < kLanes; i++) {
      out.scales[i] = Floats(Ints(out.scales[i]) << 23) * 0.5f;  // The byte is an exponent.
      out.biases[i] = out.scales[i] * float{-Mxfp4::kZero};
    }
    return;
  }
  with_float_type(type_, [&]<typename T>(T) {
    read_groups<T>(scale_rows_, first_group, groups_, out.scales);
    read_groups<T>(bias_rows_, first_group, groups_, out.biases);
  });
}

}  // namespace exo::kernels
