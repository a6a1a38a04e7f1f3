// Intel's matrix tiles, in assembly: GCC's intrinsics do not say which memory they touch, and so
// let it drop the stores that they depend on.
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>

namespace exo::amx {

// Linux lets a process use the tiles only after it has asked.
inline bool permitted() {
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  static const bool granted = syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
}

// `config` has the 64 bytes that LDTILECFG reads.
inline void configure(const void* config) {
  asm volatile("ldtilecfg (%0)" ::"r"(config) : "memory");
}

inline void release() { asm volatile("tilerelease"); }

template <int Tile>
void zero() {
  asm volatile("tilezero %%tmm%c0" ::"i"(Tile));
}

template <int Tile>
void load(const void* from, int64_t stride) {
  asm volatile("tileloadd (%0,%1,1), %%tmm%c2" ::"r"(from), "r"(stride), "i"(Tile) : "memory");
}

template <int Tile>
void store(void* to, int64_t stride) {
  asm volatile("tilestored %%tmm%c2, (%0,%1,1)" ::"r"(to), "r"(stride), "i"(Tile) : "memory");
}

// Adds the product of a tile of signed bytes and one of unsigned bytes.
template <int Sums, int Signed, int Unsigned>
void multiply() {
  asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" ::"i"(Sums), "i"(Signed), "i"(Unsigned));
}

}  // namespace exo::amx
