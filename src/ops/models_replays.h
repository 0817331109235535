// Steps of decoding on a GPU, as graphs. Launching their kernels one by one would take the host
// longer than the GPU takes to run them.
#pragma once

#include <deque>
#include <list>
#include <mutex>

#include "gemcut/detail/layer.h"

namespace gemcut::detail {

class Replays {
 public:
  Replays(std::span<const Layer> layers, Allocator& keeper);
  Replays(const Replays&) = delete;
  Replays& operator=(const Replays&) = delete;
  ~Replays();

  /// False, with nothing done, unless a call of this form came lately and a graph can serve it.
  bool run(const LayersCall& call, const Context& context);

 private:
  /// All that a graph has built in. Addresses, lengths and masks are not among it.
  struct Form {
    void* stream;
    Device device;
    DType dtype;
    Dims sizes;
    DType table_dtype;
    Dims table_sizes;
    bool has_packed_caches;

    bool operator==(const Form&) const = default;
  };

  class Replay;

  Replay* replay_for(const Form& form, const LayersCall& call, const Context& context);

  std::span<const Layer> layers_;
  Allocator& keeper_;
  std::mutex mutex_;
  std::deque<Form> lately_;
  std::list<Replay> replays_;  ///< The last used comes first.
};

}  // namespace gemcut::detail
