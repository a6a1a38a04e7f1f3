// A vector of eight lanes for processors whose registers hold four. The compiler's own vector
// types would do, but GCC keeps those in memory once they outgrow a register.
#pragma once

#include <cstdint>

namespace exo::simd {

template <typename T>
struct RegisterPair {
  typedef T Register __attribute__((vector_size(16)));

  Register low, high;

  RegisterPair() = default;
  RegisterPair(Register low, Register high) : low(low), high(high) {}
  RegisterPair(T x) : low{x, x, x, x}, high(low) {}
  template <typename Other>
  explicit RegisterPair(RegisterPair<Other> v) : low(Register(v.low)), high(Register(v.high)) {}

  T operator[](int lane) const { return lane < 4 ? low[lane] : high[lane - 4]; }
  RegisterPair operator-() const { return {-low, -high}; }
  void operator+=(RegisterPair other) { *this = *this + other; }

#define EXO_LANEWISE(Result, op)                              \
  friend Result operator op(RegisterPair a, RegisterPair b) { \
    return {a.low op b.low, a.high op b.high};                \
  }
  EXO_LANEWISE(RegisterPair, +)
  EXO_LANEWISE(RegisterPair, -)
  EXO_LANEWISE(RegisterPair, *)
  EXO_LANEWISE(RegisterPair, /)
  EXO_LANEWISE(RegisterPair, &)
  EXO_LANEWISE(RegisterPair, |)
  EXO_LANEWISE(RegisterPair, ^)
  EXO_LANEWISE(RegisterPair, <<)
  EXO_LANEWISE(RegisterPair, >>)
  EXO_LANEWISE(RegisterPair<int32_t>, <)
  EXO_LANEWISE(RegisterPair<int32_t>, >)
  EXO_LANEWISE(RegisterPair<int32_t>, ==)
#undef EXO_LANEWISE
};

// Takes `yes` in the lanes where the comparison that gave `mask` holds.
template <typename T>
RegisterPair<T> select(RegisterPair<int32_t> mask, RegisterPair<T> yes, RegisterPair<T> no) {
  return {mask.low ? yes.low : no.low, mask.high ? yes.high : no.high};
}

// Whether the comparison that gave `mask` holds in any lane.
inline bool any(RegisterPair<int32_t> mask) {
  const auto either = mask.low | mask.high;
  return (either[0] | either[1] | either[2] | either[3]) != 0;
}

inline RegisterPair<float> to_floats(RegisterPair<int32_t> v) {
  using Register = RegisterPair<float>::Register;
  return {__builtin_convertvector(v.low, Register), __builtin_convertvector(v.high, Register)};
}

}  // namespace exo::simd
