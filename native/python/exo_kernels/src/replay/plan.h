// Groups a step's instructions into stages, between which the threads meet, and places its buffers.
#pragma once

#include "replay/capture.h"

namespace exo::replay {

struct Stage {
  enum class Kind {
    kSingle,
    kFused,       // Each token passes through all instructions while it is in the nearest cache.
    kSideBySide,  // Products that do not depend on each other.
  };

  Kind kind;
  std::vector<int> instructions;
};

struct Plan {
  std::vector<Stage> stages;
  std::vector<size_t> offsets;  // Of the buffers that are not constant, in one arena.
  size_t bytes;
};

// `tokens` is the step's rows times their length.
Plan plan(const Capture& step, int tokens);

}  // namespace exo::replay
