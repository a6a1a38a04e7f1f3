// Lets the AMX build run on a processor with AVX-512 alone. The instructions become loops, written
// from Intel's manual, which also abort where the hardware would fault.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>

#define EXO_SOFTWARE_TILES

namespace exo::amx {

struct State {
  uint8_t palette, start_row, reserved[14];
  uint16_t row_bytes[16];
  uint8_t rows[16];
  uint8_t tiles[8][16][64];
};

inline thread_local State state;

inline void require(bool condition) {
  if (!condition) std::abort();
}

inline bool permitted() { return true; }

inline void configure(const void* config) {
  state = {};
  std::memcpy(&state, config, 64);
  require(state.palette == 1 && state.start_row == 0);
  for (uint8_t byte : state.reserved) require(byte == 0);
  for (int i = 0; i < 16; i++) {
    require(state.rows[i] <= (i < 8 ? 16 : 0) && state.row_bytes[i] <= (i < 8 ? 64 : 0));
    require((state.rows[i] == 0) == (state.row_bytes[i] == 0));
  }
}

inline void release() { state = {}; }

template <int Tile>
void zero() {
  require(state.rows[Tile] > 0);
  std::memset(state.tiles[Tile], 0, sizeof state.tiles[Tile]);
}

template <int Tile>
void load(const void* from, int64_t stride) {
  zero<Tile>();
  for (int row = 0; row < state.rows[Tile]; row++) {
    std::memcpy(state.tiles[Tile][row], static_cast<const char*>(from) + row * stride,
                state.row_bytes[Tile]);
  }
}

template <int Tile>
void store(void* to, int64_t stride) {
  require(state.rows[Tile] > 0);
  for (int row = 0; row < state.rows[Tile]; row++) {
    std::memcpy(static_cast<char*>(to) + row * stride, state.tiles[Tile][row],
                state.row_bytes[Tile]);
  }
}

template <int Sums, int Signed, int Unsigned>
void multiply() {
  static_assert(Sums != Signed && Sums != Unsigned && Signed != Unsigned);
  require(state.rows[Sums] == state.rows[Signed] &&
          state.row_bytes[Sums] == state.row_bytes[Unsigned]);
  require(state.row_bytes[Signed] == 4 * state.rows[Unsigned]);
  for (int m = 0; m < state.rows[Sums]; m++) {
    auto* sums = reinterpret_cast<int32_t*>(state.tiles[Sums][m]);
    for (int k = 0; k < state.row_bytes[Signed]; k++) {
      for (int n = 0; n < state.row_bytes[Sums] / 4; n++) {
        sums[n] += int8_t(state.tiles[Signed][m][k]) * state.tiles[Unsigned][k / 4][4 * n + k % 4];
      }
    }
  }
}

}  // namespace exo::amx
