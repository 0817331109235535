#pragma once

#include "problems/fused.h"

namespace gemcut {

/// Between a layer's projections and its attention: the norms and rotation of each head.
struct PlacingProblem {
  Device device;
  std::int64_t batches;
  std::int64_t tokens;
  std::int64_t heads;
  std::int64_t groups;
  std::int64_t size;
  /// The new tokens'. Queries change in place, and so do keys if there is no cache.
  Heads queries;
  Heads keys;
  Heads values;
  const Norm* query_norm;
  const Norm* key_norm;
  Heads cosines;
  Heads sines;
  std::int64_t turned;
  RotaryPairs pairs;
  /// The new keys and values go after the earlier ones of this, if it has any data.
  History cache;
  /// If not null, it is read in place of `cache`.
  const History* history;
};

/// Bytes to copy.
struct Move {
  const void* from;
  void* to;
  std::int64_t bytes;
};

}  // namespace gemcut
