// A band of an image's rows is copied to the cache as float32, with -inf all around it. A vector of
// neighbouring windows then goes through its elements in order, with no test for a border.

#include <bit>

#include "cpu/buffer.h"
#include "cpu/columns.h"
#include "cpu/highway_targets.h"
#include "cpu/layout/variants.h"
#include "cpu/pointwise/vector_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/layout/pool.cpp"
#include <hwy/foreach_target.h>
// Highway's other headers must follow that one.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace gemcut::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Writes whole vectors. `places` count in the image from a window's corner, or are -1 for none.
template <bool FindsPlaces>
void pool_row(const PoolProblem& problem, const float* band, std::int64_t pitch, float* greatest,
              std::int32_t* places) {
  const hn::ScalableTag<float> d;
  const hn::RebindToSigned<decltype(d)> di;
  const Window down = problem.windows[0];
  const Window along = problem.windows[1];
  const auto spread =
      hn::Mul(hn::Iota(di, 0), hn::Set(di, static_cast<std::int32_t>(along.stride)));
  const auto load = [&](const float* from) HWY_ATTR {
    if (along.stride == 1) return hn::LoadU(d, from);
    if (along.stride > 2) return hn::GatherIndex(d, from, spread);
    return hn::ConcatEven(d, hn::LoadU(d, from + hn::MaxLanes(d)), hn::LoadU(d, from));
  };
  for (std::int64_t first = 0; first < problem.columns.size; first += hn::MaxLanes(d)) {
    auto best = hn::Set(d, -HUGE_VALF);
    auto place = hn::Set(di, -1);
    for (std::int64_t y = 0; y < down.size * down.dilation; y += down.dilation) {
      for (std::int64_t x = 0; x < along.size * along.dilation; x += along.dilation) {
        const auto own = load(band + y * pitch + first * along.stride + x);
        const auto wins = hn::Or(hn::Gt(own, best), hn::IsNaN(own));
        best = hn::IfThenElse(wins, own, best);
        if (FindsPlaces)
          place = hn::IfThenElse(hn::RebindMask(di, wins),
                                 hn::Set(di, static_cast<std::int32_t>(y * problem.sizes[1] + x)),
                                 place);
      }
    }
    hn::StoreU(best, d, greatest + first);
    if (FindsPlaces) hn::StoreU(place, di, places + first);
  }
}

constexpr std::array kPoolRow{pool_row<false>, pool_row<true>};

}  // namespace
}  // namespace gemcut::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gemcut::cpu {
namespace {

using enum PoolProblem::Operand;

constexpr std::int64_t kMostLanes = 16;

std::int64_t span_of(const Window& window, std::int64_t count) {
  return (count - 1) * window.stride + (window.size - 1) * window.dilation + 1;
}

class Pooler {
 public:
  Pooler(const PoolProblem& problem, Isa isa, const Workers& workers, std::int64_t pitch,
         std::int64_t most_rows)
      : problem_(problem),
        pitch_(pitch),
        width_(size_of(problem.dtype)),
        widen_(MapKernels::of(isa).converting(problem.dtype, DType::float32)),
        narrow_(MapKernels::of(isa).converting(DType::float32, problem.dtype)),
        pool_row_(GEMCUT_FOR_ISA(isa, kPoolRow)->at(problem.indices != nullptr ? 1 : 0)),
        band_(workers, pitch * span_of(problem.windows[0], most_rows)),
        spare_(workers, pitch),
        greatest_(workers, pitch),
        places_(workers, pitch) {
    std::fill_n(band_.data(), pitch * span_of(problem.windows[0], most_rows), -HUGE_VALF);
  }

  void pool(const Offsets<5>& image, Range rows) const {
    const Window& down = problem_.windows[0];
    for (std::int64_t y = 0; y < span_of(down, rows.size()); ++y) {
      stage(image[kInput], rows.begin * down.stride - down.padding + y,
            &band_[y * pitch_ + problem_.windows[1].padding]);
    }
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
      pool_row_(problem_, &band_[(row - rows.begin) * down.stride * pitch_], pitch_,
                greatest_.data(), places_.data());
      write(image.moved(problem_.rows.step, row));
    }
  }

 private:
  void stage(std::int64_t image, std::int64_t y, float* to) const {
    const std::int64_t length = problem_.sizes[1];
    if (y < 0 || y >= problem_.sizes[0])
      return static_cast<void>(std::fill_n(to, length, -HUGE_VALF));
    const void* from =
        static_cast<const std::byte*>(problem_.input) + (image + y * problem_.strides[0]) * width_;
    if (widen_ == nullptr)
      return copy_strided(static_cast<const float*>(from), problem_.strides[1], length, to);
    if (problem_.strides[1] != 1) {
      copy_strided(static_cast<const std::uint16_t*>(from), problem_.strides[1], length,
                   spare_.data());
      from = spare_.data();
    }
    widen_(from, to, length);
  }

  void write(const Offsets<5>& row) const {
    const auto& [count, step] = problem_.columns;
    const auto put = [&]<class T>(const T* results) {
      T* const to = static_cast<T*>(problem_.output) + row[kOutput];
      if (step[kOutput] == 1) return static_cast<void>(std::copy_n(results, count, to));
      for (std::int64_t i = 0; i < count; ++i) to[i * step[kOutput]] = results[i];
    };
    if (narrow_ != nullptr) narrow_(greatest_.data(), spare_.data(), count);
    narrow_ != nullptr ? put(spare_.data()) : put(greatest_.data());
    if (problem_.indices == nullptr) return;
    const auto& [down, along] = problem_.windows;
    const std::int64_t corner =
        (row[kRow] * down.stride - down.padding) * problem_.sizes[1] - along.padding;
    for (std::int64_t i = 0; i < count; ++i) {
      problem_.indices[row[kIndices] + i * step[kIndices]] =
          places_[i] >= 0 ? corner + i * along.stride + places_[i]
                          : problem_.first_inside(0, row[kRow]) * problem_.sizes[1] +
                                problem_.first_inside(1, i);
    }
  }

  const PoolProblem& problem_;
  std::int64_t pitch_;
  int width_;
  Convert widen_;
  Convert narrow_;
  void (*pool_row_)(const PoolProblem&, const float*, std::int64_t, float*, std::int32_t*);
  Buffer<float> band_;
  Buffer<std::uint16_t> spare_;
  Buffer<float> greatest_;
  Buffer<std::int32_t> places_;
};

}  // namespace

void pool_windows(const PoolProblem& problem, const Context& context) {
  constexpr std::int64_t kGrain = 1 << 15;
  constexpr std::int64_t kCachedElements = 6 << 10;
  const auto& [down, along] = problem.windows;
  const Workers workers =
      Workers(context).at_most(problem.loop.count * down.size * along.size / kGrain);
  const std::int64_t pitch =
      std::max(span_of(along, round_up(problem.columns.size, kMostLanes)) + 1,
               along.padding + problem.sizes[1]);
  // Bands overlap by a window's height, so they are several times as high.
  const std::int64_t most_rows =
      std::min(problem.rows.size,
               ceil_div(std::max(kCachedElements / pitch, 4 * span_of(down, 1)), down.stride));
  const std::int64_t bands = ceil_div(problem.rows.size, most_rows);
  Dealer dealer(problem.images.count * bands, workers);
  workers.run([&](int worker) {
    const Pooler pooler(problem, isa_for(context), workers, pitch, most_rows);
    dealer.drain(worker, [&](std::int64_t task) {
      const std::int64_t first = task % bands * most_rows;
      pooler.pool(problem.images.place_of(task / bands),
                  {first, std::min(first + most_rows, problem.rows.size)});
    });
  });
}

}  // namespace gemcut::cpu
#endif
