// The time that a call of ours saves, from timing stock on some of the calls that are like it.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <map>
#include <optional>

#include "call.h"
#include "check.h"
#include "stopwatch.h"

namespace gemcut::torch_adapter {

/// The same in every process for calls of one overload whose sizes are within a factor of two.
inline std::uint64_t likeness_of(const Call& call) {
  const c10::OperatorName& name = call.handle.operator_name();
  std::uint64_t hash =
      std::hash<std::string>()(name.name + name.overload_name + call.device().str());
  const auto mix = [&](std::uint64_t part) { hash = (hash + part) * 0x9E3779B97F4A7C15; };
  const auto mix_size = [&](std::int64_t size) {
    mix(std::bit_width(static_cast<std::uint64_t>(size)));
  };
  for (const c10::IValue& argument : call.arguments) {
    if (argument.isInt()) mix_size(argument.toInt());
    for (const at::Tensor& tensor : tensors_in(argument)) {
      mix(static_cast<std::uint64_t>(tensor.scalar_type()));
      mix_size(tensor.numel());
      mix_size(tensor.dim() > 0 ? tensor.size(-1) : 0);
    }
  }
  return hash;
}

/// True for the first, second, fourth and so on among a thread's similar calls.
inline bool is_due_for_timing(std::uint64_t likeness) {
  thread_local std::map<std::uint64_t, std::uint64_t> counts;
  return std::has_single_bit(++counts[likeness]);
}

/// Both sides are run again, in turn and by the same way, since a watched call is slower than the
/// program's. Absent if stock refuses the call.
inline std::optional<Nanoseconds> time_saved(const Check& check, Nanoseconds watched,
                                             c10::function_ref<void()> wait) {
  constexpr int kMostRounds = 9;
  constexpr std::chrono::milliseconds kEnough(5);
  const auto time = [&](Caller caller) {
    const Scoped as_called_by(this_thread.caller, caller);
    const auto start = std::chrono::steady_clock::now();
    check.run_again();
    wait();
    return std::chrono::steady_clock::now() - start;
  };
  const Scoped unseen(this_thread.is_repeating, true);
  Nanoseconds stock = Nanoseconds::max();
  Nanoseconds ours =
      watched;  // A repeat may have to fault in memory that the program's call did not.
  try {
    for (int round = 1; round <= kMostRounds; ++round) {
      stock = std::min<Nanoseconds>(stock, time(Caller::gemcut));
      ours = std::min<Nanoseconds>(ours, time(Caller::program));
      // Every call except the longest gets a second round, since stock's first run may have
      // included loading its kernel.
      if (round * stock > (round == 1 ? 40 * kEnough : kEnough)) break;
    }
  } catch (const c10::Error&) {
    return std::nullopt;
  }
  return stock - ours;
}

}  // namespace gemcut::torch_adapter
