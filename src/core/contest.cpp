#include "core/contest.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>
#include <limits>

#include "core/scratch.h"
#include "gemcut/detail/streams.h"

namespace gemcut {
namespace {

/// A variant that takes this many times as long as the best is timed no further.
constexpr double kHopeless = 2;
/// The built-in choice stays unless another takes at most this share of its time: less is noise.
constexpr double kWorthChanging = 0.95;
/// A first run may load a kernel and grow a memory pool, for up to about this long.
constexpr double kWarmUpSeconds = 0.05;
/// Slow calls get fewer rounds.
constexpr double kBudgetSeconds = 1;
constexpr int kLeastRounds = 2;

struct Runner {
  int variant;
  double seconds = std::numeric_limits<double>::infinity();  ///< The least so far.
};

class Track {
 public:
  Track(const Candidates& candidates, std::byte* stand_in, const Context& context)
      : candidates_(candidates), stand_in_(stand_in), context_(context) {}

  void time(Runner& runner, int runs) {
    detail::wait_for(candidates_.device(), context_.stream);
    const auto start = std::chrono::steady_clock::now();
    for (int run = 0; run < runs; ++run) candidates_.run(runner.variant, stand_in_, context_);
    detail::wait_for(candidates_.device(), context_.stream);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    runner.seconds = std::clamp(taken.count() / runs, kTick, runner.seconds);
    best_ = std::min(best_, runner.seconds);
    spent_ += taken.count();
  }

  void warm_up(Runner& runner) {
    time(runner, 1);
    if (runner.seconds < kHopeless * best_ + kWarmUpSeconds) time(runner, 1);
  }

  /// One short run is too noisy to go by, so every variant that is quick gets a batch.
  [[nodiscard]] bool is_hopeless(const Runner& runner, double slack) const {
    return runner.seconds > kHopeless * best_ + slack;
  }
  [[nodiscard]] double spent() const { return spent_; }

 private:
  static constexpr double kTick = 1e-9;

  const Candidates& candidates_;
  std::byte* stand_in_;
  const Context& context_;
  double best_ = std::numeric_limits<double>::infinity();
  double spent_ = 0;
};

std::vector<Runner> line_up(const Candidates& candidates, Track& track) {
  std::vector<Runner> runners{{.variant = candidates.built_in()}};
  track.warm_up(runners.front());
  for (int variant = 0; variant < candidates.size(); ++variant) {
    if (variant == runners.front().variant || !candidates.can_win(variant)) continue;
    Runner runner{.variant = variant};
    try {
      track.warm_up(runner);
    } catch (const std::exception&) {
      continue;  // It needs more memory than there is. A failed GPU fails the next run too.
    }
    runners.push_back(runner);
  }
  return runners;
}

detail::Contest time_all(const Candidates& candidates, Track track, bool is_thorough) {
  const int rounds = is_thorough ? 7 : 4;
  const double batch_seconds = is_thorough ? 1e-3 : 2e-4;
  std::vector<Runner> runners = line_up(candidates, track);
  // The variants take turns, so that a drift in the machine's speed affects them alike.
  for (int round = 0; round < rounds && (round < kLeastRounds || track.spent() < kBudgetSeconds);
       ++round) {
    for (Runner& runner : runners) {
      if (track.is_hopeless(runner, round < kLeastRounds ? batch_seconds : 0)) continue;
      track.time(runner, static_cast<int>(std::ceil(batch_seconds / runner.seconds)));
    }
  }

  const Runner& best = *std::ranges::min_element(runners, {}, &Runner::seconds);
  const Runner& built_in = runners.front();
  const Runner& winner = best.seconds <= kWorthChanging * built_in.seconds ? best : built_in;
  detail::Contest contest{.shape_class = candidates.shape_class().text(),
                          .winner = candidates.name(winner.variant)};
  for (const Runner& runner : runners) {
    contest.laps.push_back({.variant = candidates.name(runner.variant), .seconds = runner.seconds});
  }
  return contest;
}

}  // namespace

std::optional<detail::Contest> hold_contest(const Candidates& candidates, const Context& context,
                                            bool is_thorough) {
  const std::span<std::byte> updated = candidates.updated_bytes();
  if (updated.empty()) return time_all(candidates, {candidates, nullptr, context}, is_thorough);

  // Kernels choose their accesses by alignment, so the stand-in has the same.
  const std::size_t skew = reinterpret_cast<std::uintptr_t>(updated.data()) % Scratch::kAlignment;
  std::optional<detail::Contest> contest;
  try {
    with_zeroed_scratch(candidates.device(), skew + updated.size(), context, [&](std::byte* block) {
      contest = time_all(candidates, {candidates, block + skew, context}, is_thorough);
    });
  } catch (const std::exception&) {
    return std::nullopt;  // A failed GPU fails the call itself too.
  }
  return contest;
}

}  // namespace gemcut
