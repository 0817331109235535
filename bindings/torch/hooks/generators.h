// Lends the state of PyTorch's generators to a call.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <c10/util/FunctionRef.h>

#include <mutex>

#include "gemcut/detail/draws.h"
#include "tensors.h"

namespace gemcut::torch_adapter {

using OptionalGenerator = std::optional<at::Generator>;

inline bool is_given(const OptionalGenerator& generator) {
  return generator && generator->defined();
}

/// A graph's replays get their offsets from state that only stock's kernels can read.
inline Verdict judge_draw(const at::Tensor& tensor, const OptionalGenerator& generator) {
  if (is_given(generator) && generator->device().type() != tensor.device().type()) {
    return Verdict::arguments;
  }
  return is_being_captured(tensor) ? Verdict::capture : Verdict::ours;
}

/// Stores the state as it is by then, and gives up the generator's lock.
using Release = c10::function_ref<void()>;

/// Calls `draw(state, release)` under the generator's lock. If that throws, the generator is
/// unchanged. A draw on a GPU may release it early, once it has taken all its numbers.
inline void with_state(const OptionalGenerator& given, at::Device device,
                       c10::function_ref<void(detail::TorchState, Release)> draw) {
  at::Generator generator = is_given(given) ? *given : at::globalContext().defaultGenerator(device);
  std::unique_lock lock(generator.mutex());
  if (device.is_cuda()) {
    Philox philox{.seed = generator.current_seed(), .offset = generator.get_offset()};
    const auto release = [&] {
      if (!lock) return;
      generator.set_offset(philox.offset);
      lock.unlock();
    };
    draw({.philox = &philox}, release);
    return release();
  }
  auto* const host = generator.get<at::CPUGeneratorImpl>();
  at::mt19937 engine = host->engine();
  at::mt19937_data_pod data = engine.data();
  // Stock counts down to the next twist, and includes the draw that causes it.
  const int used = detail::Twister::kWords + 1 - data.left_;
  detail::Twister twister{.words = data.state_, .used = used};
  draw({.twister = &twister}, {});
  if (twister.used == used && twister.words == data.state_) return;
  data.state_ = twister.words;
  data.left_ = detail::Twister::kWords + 1 - twister.used;
  data.next_ = twister.used;
  engine.set_data(data);
  host->set_engine(engine);
}

}  // namespace gemcut::torch_adapter
