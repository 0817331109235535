// The layout operators that know of images: unfold, pixel shuffles, upsampling and max pooling.
#pragma once

#include <ATen/ops/upsample_nearest2d_ops.h>

#include <bit>

#include "gemcut/layout.h"
#include "hooks/hook.h"
#include "hooks/layouts.h"
#include "hooks/probe.h"
#include "hooks/tensors.h"

namespace gemcut::torch_adapter::layout_family {

/// Builds a view of a batch of images. A tensor of three dimensions gets a batch of one, and the
/// last three dimensions can be split up.
class Images {
 public:
  explicit Images(const View& view) : view_(view), skipped_(view.rank() - 3) {
    add(skipped_ > 0 ? view.sizes()[0] : 1, view.strides()[0]);
  }

  /// Adds a dimension that steps by `times` along one of the tensor's last three.
  Images& along(int dim, std::int64_t size, std::int64_t times = 1) {
    return add(size, times * view_.strides()[skipped_ + dim]);
  }

  Images& whole() {
    for (int dim = 0; dim < 3; ++dim) along(dim, view_.sizes()[skipped_ + dim]);
    return *this;
  }

  [[nodiscard]] View view() const {
    return {view_.data(), view_.dtype(), dims_for(sizes_), dims_for(strides_), view_.device()};
  }

 private:
  Images& add(std::int64_t size, std::int64_t stride) {
    sizes_.push_back(size);
    strides_.push_back(stride);
    return *this;
  }

  View view_;
  int skipped_;
  at::DimVector sizes_;
  at::DimVector strides_;
};

inline Verdict judge_images(const at::Tensor& input) {
  GEMCUT_REQUIRE(judge_common_dtype(input));
  if (input.dim() != 3 && input.dim() != 4) return Verdict::dimensions;
  return input.numel() > 0 ? Verdict::ours : Verdict::arguments;
}

/// Each list has one number for both dimensions, or two.
inline std::optional<Windows> windows_for(at::IntArrayRef sizes, at::IntArrayRef strides,
                                          at::IntArrayRef paddings, at::IntArrayRef dilations) {
  for (const at::IntArrayRef& each : {sizes, strides, paddings, dilations}) {
    if (each.empty() || each.size() > 2 || std::ranges::min(each) < 0 ||
        std::ranges::max(each) >= 1 << 12)
      return {};
  }
  if (std::min({std::ranges::min(sizes), std::ranges::min(strides), std::ranges::min(dilations)}) ==
      0)
    return {};
  return Windows{{{sizes.front(), strides.front(), paddings.front(), dilations.front()},
                  {sizes.back(), strides.back(), paddings.back(), dilations.back()}}};
}

/// How many windows fit. With `rounds_up`, a last window that only starts inside counts too. Zero
/// if the first doesn't fit.
inline std::int64_t count_of(const Window& window, std::int64_t length, bool rounds_up = false) {
  const std::int64_t spare = length + 2 * window.padding - (window.size - 1) * window.dilation - 1;
  if (spare < 0) return 0;
  const std::int64_t count = (spare + (rounds_up ? window.stride - 1 : 0)) / window.stride + 1;
  return rounds_up && (count - 1) * window.stride >= length + window.padding ? count - 1 : count;
}

inline Verdict plan_unfold(Job& job, const at::Tensor& input, at::IntArrayRef size,
                           at::IntArrayRef dilation, at::IntArrayRef padding,
                           at::IntArrayRef stride) {
  GEMCUT_REQUIRE(input.is_floating_point() ? judge_images(input) : Verdict::dtype);
  const std::optional<Windows> windows = windows_for(size, stride, padding, dilation);
  if (!windows || size.size() + dilation.size() + padding.size() + stride.size() != 8)
    return Verdict::arguments;
  const std::int64_t rows = count_of(windows->front(), input.size(-2));
  const std::int64_t columns = count_of(windows->back(), input.size(-1));
  if (rows == 0 || columns == 0) return Verdict::arguments;
  const Dims parts{
      input.dim() == 4 ? input.size(0) : 1, input.size(-3), size[0], size[1], rows, columns};
  const std::array sizes{parts[0], parts[1] * size[0] * size[1], rows * columns};
  return job.take(input.device(),
                  {{at::IntArrayRef(sizes).slice(4 - input.dim()), input.scalar_type()}},
                  [&](const Context& context) {
                    const View from = Images(input_view(input)).whole().view();
                    unfold(from, *windows,
                           {job.result().mutable_data_ptr(), from.dtype(), parts,
                            View::row_major_strides(parts), from.device()},
                           context);
                  });
}

template <bool Undoes>
Verdict plan_pixel_shuffle(Job& job, const at::Tensor& input, std::int64_t factor) {
  GEMCUT_REQUIRE(judge_images(input));
  if (factor <= 0 || factor > 1 << 12 ||
      (Undoes ? input.size(-2) % factor + input.size(-1) % factor
              : input.size(-3) % (factor * factor)) != 0)
    return Verdict::arguments;
  const std::int64_t channels = input.size(-3) / (Undoes ? 1 : factor * factor);
  const std::int64_t rows = input.size(-2) / (Undoes ? factor : 1);
  const std::int64_t columns = input.size(-1) / (Undoes ? factor : 1);
  at::DimVector sizes(input.sizes().slice(0, input.dim() - 3));
  sizes.append(Undoes ? at::DimVector{channels * factor * factor, rows, columns}
                      : at::DimVector{channels, rows * factor, columns * factor});
  const at::MemoryFormat format =
      input.is_cpu() ? input.suggest_memory_format() : at::MemoryFormat::Contiguous;
  return job.take(input.device(), {{sizes, input.scalar_type(), strides_in(format, sizes)}},
                  [&](const Context& context) {
                    const auto deep = [&](const View& view) {
                      return Images(view)
                          .along(0, channels, factor * factor)
                          .along(1, rows)
                          .along(0, factor, factor)
                          .along(2, columns)
                          .along(0, factor)
                          .view();
                    };
                    const auto wide = [&](const View& view) {
                      return Images(view)
                          .along(0, channels)
                          .along(1, rows, factor)
                          .along(1, factor)
                          .along(2, columns, factor)
                          .along(2, factor)
                          .view();
                    };
                    const View from = input_view(input);
                    const View to = output_view(job.result());
                    copy(Undoes ? wide(from) : deep(from), Undoes ? deep(to) : wide(to), context);
                  });
}

/// Where each element is only repeated, that is a copy of an expanded view.
inline void repeat_elements(const View& input, const View& output, const Context& context) {
  at::DimVector sizes;
  std::array<at::DimVector, 2> strides;
  for (int dim = 0; dim < input.rank(); ++dim) {
    const std::int64_t times = output.sizes()[dim] / input.sizes()[dim];
    sizes.append({input.sizes()[dim], times});
    strides[0].append({input.strides()[dim], 0});
    strides[1].append({times * output.strides()[dim], output.strides()[dim]});
  }
  copy({input.data(), input.dtype(), dims_for(sizes), dims_for(strides[0]), input.device()},
       {output.data(), output.dtype(), dims_for(sizes), dims_for(strides[1]), output.device()},
       context);
}

inline Verdict take_upsample(Job& job, const at::Tensor& input, at::IntArrayRef wanted,
                             c10::ArrayRef<std::optional<double>> scales) {
  GEMCUT_REQUIRE(input.is_floating_point() || input.scalar_type() == at::kByte ? judge_tensor(input)
                                                                               : Verdict::dtype);
  if (wanted.size() != scales.size() || input.dim() != std::ssize(scales) + 2 || input.numel() == 0)
    return Verdict::arguments;
  at::DimVector sizes(input.sizes().slice(0, 2));
  c10::SmallVector<float, 5> steps{1, 1};
  bool only_repeats = true;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::int64_t from = input.sizes()[2 + i];
    const std::int64_t to = wanted[i];
    if (to <= 0 || std::max(from, to) >= 1 << 24) return Verdict::arguments;
    const double scale = scales[i].value_or(0);
    const float step = scale > 0 ? static_cast<float>(1 / scale)
                                 : static_cast<float>(from) / static_cast<float>(to);
    const std::int64_t times = to / from;
    const bool repeats = to % from == 0 && std::has_single_bit(static_cast<std::uint64_t>(times)) &&
                         step * static_cast<float>(times) == 1;
    // Some of stock's paths then ignore the scale, and some work it out in float64.
    if (!repeats && (to == from || to == 2 * from || step <= 0 || !std::isfinite(step)))
      return Verdict::arguments;
    if (!repeats && input.scalar_type() == at::kDouble && input.is_cpu()) return Verdict::dtype;
    only_repeats &= repeats;
    sizes.push_back(to);
    steps.push_back(step);
  }
  static Probe probe;
  GEMCUT_REQUIRE(
      probe.judge_if_unseen(input, [](at::TensorOptions options, const at::Generator& generator) {
        const at::Tensor x = trial_numbers({1, 2, 14, 21}, options, generator);
        return std::vector{ops::upsample_nearest2d::call(x, {46, 69}, {}, {}),
                           ops::upsample_nearest2d::call(x, {238, 14}, 17.0, 0.7)};
      }));
  if (input.is_cpu() && input.element_size() == 2) job.ties = Ties::nans;
  return job.take(input.device(),
                  {{sizes, input.scalar_type(), strides_in(input.suggest_memory_format(), sizes)}},
                  [&](const Context& context) {
                    if (only_repeats)
                      return repeat_elements(input_view(input), output_view(job.result()), context);
                    resize_nearest(input_view(input), steps, output_view(job.result()), context);
                  });
}

template <class... Scales>
Verdict plan_upsample(Job& job, const at::Tensor& input, at::SymIntArrayRef sizes,
                      Scales... scales) {
  return take_upsample(job, input, c10::asIntArrayRefUnchecked(sizes), {scales...});
}

/// Our CPU kernel's vectors run along a row of results, and each image has some set-up.
inline bool max_pool_gains(const at::Tensor& input, at::IntArrayRef size, at::IntArrayRef stride,
                           at::IntArrayRef /*padding*/, at::IntArrayRef /*dilation*/,
                           bool /*rounds_up*/) {
  if (!input.is_cpu() || !is_plain(input) || input.dim() < 2 || size.empty() || takes_small_calls())
    return true;
  const std::optional<Windows> unpadded =
      windows_for(size, stride.empty() ? size : stride, std::int64_t{0}, std::int64_t{1});
  if (!unpadded) return true;  // The plan finds what is wrong.
  const std::int64_t rows = std::max<std::int64_t>(count_of(unpadded->front(), input.size(-2)), 1);
  const std::int64_t columns = count_of(unpadded->back(), input.size(-1));
  return columns >= 3 && rows > 15 / columns;
}

template <bool HasIndices>
Verdict plan_max_pool(Job& job, const at::Tensor& input, at::IntArrayRef size,
                      at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                      bool rounds_up) {
  if (!HasIndices && (!is_plain(input) || needs_gradient(input))) return Verdict::layout;
  GEMCUT_REQUIRE(input.is_floating_point() && input.element_size() <= 4 ? judge_images(input)
                                                                        : Verdict::dtype);
  const std::optional<Windows> windows =
      windows_for(size, stride.empty() ? size : stride, padding, dilation);
  if (!windows) return Verdict::arguments;
  at::DimVector sizes(input.sizes().slice(0, input.dim() - 2));
  for (int dim = -2; const Window& window : *windows) {
    sizes.push_back(count_of(window, input.size(dim++), rounds_up));
    if (sizes.back() == 0 || window.padding > window.size / 2 ||
        (window.dilation > 1 && window.padding > 0))
      return Verdict::arguments;
  }
  if (input.size(-2) * input.size(-1) >= 1 << 28) return Verdict::dimensions;
  // For channels last, stock's CPU kernel is vectorised already, and its GPU kernel gives other
  // indices for -inf.
  const at::MemoryFormat format = input.suggest_memory_format();
  if (format != at::MemoryFormat::Contiguous && (input.is_cpu() || HasIndices))
    return Verdict::layout;
  if (input.element_size() == 2 && input.is_cpu()) job.ties = Ties::nans;
  const at::DimVector strides = strides_in(format, sizes);
  const auto pool = [&](const Context& context) {
    const auto images = [](const View& view) { return Images(view).whole().view(); };
    max_pool(images(input_view(input)), *windows, images(output_view(job.result())),
             HasIndices ? std::optional(images(output_view(job.result(1)))) : std::nullopt,
             context);
  };
  const Form values{sizes, input.scalar_type(), strides};
  return HasIndices ? job.take(input.device(), {values, {sizes, at::kLong, strides}}, pool)
                    : job.take(input.device(), {values}, pool);
}

}  // namespace gemcut::torch_adapter::layout_family
