// randperm and multinomial, from the very numbers that stock would draw.
#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/multinomial_ops.h>
#include <ATen/ops/randperm_ops.h>
#include <ATen/ops/topk_ops.h>
#include <torch/headeronly/version.h>

#include <mutex>

#include "gemcut/detail/draws.h"
#include "hook.h"
#include "tensors.h"

namespace gemcut::torch_adapter::random_family {

inline Operator randperm{.name = "randperm"};
inline Operator multinomial{.name = "multinomial"};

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

/// Calls `draw(state)` under the generator's lock. If that throws, the generator is unchanged.
inline void with_state(const OptionalGenerator& given, at::Device device,
                       c10::function_ref<void(detail::TorchState)> draw) {
  at::Generator generator = is_given(given) ? *given : at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  if (device.is_cuda()) {
    Philox philox{.seed = generator.current_seed(), .offset = generator.get_offset()};
    draw({.philox = &philox});
    return generator.set_offset(philox.offset);
  }
  auto* const host = generator.get<at::CPUGeneratorImpl>();
  at::mt19937 engine = host->engine();
  at::mt19937_data_pod data = engine.data();
  // Stock counts down to the next twist, and includes the draw that causes it.
  const int used = detail::Twister::kWords + 1 - data.left_;
  detail::Twister twister{.words = data.state_, .used = used};
  draw({.twister = &twister});
  if (twister.used == used && twister.words == data.state_) return;
  data.state_ = twister.words;
  data.left_ = detail::Twister::kWords + 1 - twister.used;
  data.next_ = twister.used;
  engine.set_data(data);
  host->set_engine(engine);
}

/// Without the warning that other operators give.
inline void resize(const at::Tensor& result, at::IntArrayRef sizes) {
  if (result.sizes() != sizes) result.resize_(sizes);
}

struct Randperm {
  static Verdict judge(const c10::SymInt& n, const OptionalGenerator& generator,
                       at::Tensor& result) {
    const std::int64_t longest = longest_for(result.scalar_type());
    if (longest == 0 || (result.is_cuda() && result.scalar_type() == at::kBFloat16))
      return Verdict::dtype;
    const std::int64_t length = n.expect_int();
    if (length < 0 || length > longest) return Verdict::arguments;
    if (const Verdict verdict = judge_memory(result); verdict != Verdict::ours) return verdict;
    if (result.dim() == 1 && result.size(0) == length && length > 1 && result.stride(0) == 0) {
      return Verdict::overlap;
    }
    return judge_draw(result, generator);
  }

  static at::Tensor& run(const c10::SymInt& n, const OptionalGenerator& generator,
                         at::Tensor& result) {
    resize(result, n.expect_int());
    const View output = output_view(result);
    if (result.is_cpu() && result.is_contiguous())
      detail::prefer_huge_pages(output.data(), result.nbytes());
    const Loans loans(result.device());
    with_state(generator, result.device(),
               [&](detail::TorchState state) { detail::randperm(output, state, loans.context()); });
    return result;
  }

 private:
  /// The greatest n that stock takes. It doesn't check bfloat16, which only its CPU kernel has.
  static std::int64_t longest_for(at::ScalarType dtype) {
    switch (dtype) {
      case at::kChar:
        return 1 << 7;
      case at::kByte:
        return 1 << 8;
      case at::kShort:
        return 1 << 15;
      case at::kInt:
        return std::int64_t{1} << 31;
      case at::kHalf:
        return (1 << 11) + 1;
      case at::kFloat:
        return (1 << 24) + 1;
      case at::kDouble:
        return (std::int64_t{1} << 53) + 1;
      case at::kLong:
      case at::kBFloat16:
        return INT64_MAX;
      default:
        return 0;
    }
  }
};

struct Multinomial {
  static Verdict judge(const at::Tensor& weights, const c10::SymInt& count, bool replacement,
                       const OptionalGenerator& generator) {
    if (!weights.is_floating_point()) return Verdict::dtype;
    if (const Verdict verdict = judge_tensor(weights); verdict != Verdict::ours) return verdict;
    if (weights.dim() != 1 && weights.dim() != 2) return Verdict::arguments;
    const std::int64_t samples = count.expect_int();
    const std::int64_t categories = weights.size(-1);
    // On a GPU, stock's samples with replacement depend on the order in which it adds weights.
    const bool needs_stocks_sums =
        weights.is_cuda() && replacement && samples > 1 && categories <= kMaxStockCategories;
    if (samples <= 0 || categories == 0 || (!replacement && samples > categories) ||
        needs_stocks_sums) {
      return Verdict::arguments;
    }
    return judge_draw(weights, generator);
  }
  static Verdict judge(const at::Tensor& weights, const c10::SymInt& count, bool replacement,
                       const OptionalGenerator& generator, at::Tensor& result) {
    const Verdict verdict = judge(weights, count, replacement, generator);
    if (verdict != Verdict::ours) return verdict;
    return judge_outs(weights,
                      {{.tensor = result, .sizes = sizes_for(weights, count), .dtype = at::kLong}});
  }

  static at::Tensor run(const at::Tensor& weights, const c10::SymInt& count, bool replacement,
                        const OptionalGenerator& generator) {
    at::Tensor result = new_contiguous(sizes_for(weights, count), at::kLong, weights.device());
    return run(weights, count, replacement, generator, result);
  }
  static at::Tensor& run(const at::Tensor& weights, const c10::SymInt& count, bool replacement,
                         const OptionalGenerator& generator, at::Tensor& result) {
    resize(result, sizes_for(weights, count));
    const Scoped inside(is_inside_stock, true);
    // A clone has the layout of stock's noise, where it makes any.
    const bool has_noise = !replacement || count.expect_int() == 1;
    const at::Tensor dense =
        !has_noise || weights.is_non_overlapping_and_dense() ? weights : weights.clone();
    const Loans loans(weights.device());
    try {
      with_state(generator, weights.device(), [&](detail::TorchState state) {
        detail::multinomial(input_view(dense), output_view(result), state,
                            {.replacement = replacement}, stocks_topk, loans.context(),
                            kWidensNoise);
      });
    } catch (const Error& error) {
      // Bad weights, for which stock has its own words.
      if (error.kind() == Error::Kind::invalid_argument &&
          weights.size(-1) <= kMaxStockCategories) {
        at::_ops::multinomial::call(weights, count, replacement, generator);
      }
      throw;
    }
    return result;
  }

 private:
  static constexpr std::int64_t kMaxStockCategories = 1 << 24;
  static constexpr bool kWidensNoise = TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 16;

  static at::DimVector sizes_for(const at::Tensor& weights, const c10::SymInt& count) {
    at::DimVector sizes(weights.sizes());
    sizes.back() = count.expect_int();
    return sizes;
  }

  static at::Tensor tensor_over(const View& matrix) {
    constexpr std::array kTypes{at::kLong, at::kHalf, at::kBFloat16, at::kFloat, at::kDouble};
    const at::ScalarType type = *std::ranges::find(kTypes, matrix.dtype(), dtype_for);
    const at::Device device =
        matrix.device().kind == Device::Kind::cuda
            ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(matrix.device().index))
            : at::Device(at::kCPU);
    const std::array sizes{matrix.sizes()[0], matrix.sizes()[1]};
    const std::array strides{matrix.strides()[0], matrix.strides()[1]};
    return at::for_blob(matrix.data(), sizes)
        .strides(at::IntArrayRef(strides))
        .options(at::device(device).dtype(type))
        .target_device(device)
        .make_tensor();
  }

  static void stocks_topk(const View& keys, const View& positions) {
    const at::Tensor input = tensor_over(keys);
    at::Tensor indices = tensor_over(positions);
    at::Tensor values = new_contiguous(indices.sizes(), input.scalar_type(), input.device());
    at::_ops::topk_values::call(input, indices.size(1), 1, true, true, values, indices);
  }
};

inline void register_with(Registrar& registrar) {
  registrar.on_devices<at::_ops::randperm_generator_out, randperm, Randperm>();
  registrar.on_devices<at::_ops::multinomial, multinomial, Multinomial>();
  registrar.on_devices<at::_ops::multinomial_out, multinomial, Multinomial>();
}

}  // namespace gemcut::torch_adapter::random_family
