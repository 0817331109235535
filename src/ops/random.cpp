#include "gemcut/random.h"

#include "core/checks.h"
#include "core/key_codec.h"
#include "core/variant.h"
#include "cpu/random/variants.h"
#include "cuda/random/variants.h"
#include "gemcut/detail/draws.h"
#include "ops/devices.h"
#include "ops/staging.h"

namespace gemcut {
namespace {

/// PyTorch has a lane for each thread that its GPU holds. Ours must not depend on the device.
constexpr std::int64_t kPortableLanes = 1 << 16;
/// Past this many categories a float32 sum stops growing.
constexpr std::int64_t kMaxFloat32Categories = 1 << 24;

std::int64_t max_lanes([[maybe_unused]] Device device, [[maybe_unused]] bool is_like_torch) {
  if constexpr (kHasCuda) {
    if (is_like_torch) return cuda::resident_lanes(device.index);
  }
  return kPortableLanes;
}

void check_state(std::string_view op, detail::TorchState state) {
  require(state.philox == nullptr || state.philox->offset % 4 == 0, op,
          "the offset must be a multiple of 4");
}

/// Up to here, the dtype holds every whole number.
std::int64_t last_exact_number(DType dtype) {
  if (dtype == DType::boolean) return 1;
  const KeyCodec codec = KeyCodec::of(dtype, false);
  if (codec.is_float())
    return std::int64_t{2} << std::countr_zero<std::uint64_t>(codec.max_magnitude);
  const bool is_signed = codec.flip == 0;
  return INT64_MAX >> std::max(0, 63 - codec.bits + static_cast<int>(is_signed));
}

void permute(const View& output, detail::TorchState state, bool is_like_torch,
             const Context& context) {
  const std::int64_t length = output.element_count();
  const Device device = output.device();
  require(output.rank() == 1, "randperm", "the output must be 1-dim");
  require(is_like_torch || length - 1 <= last_exact_number(output.dtype()), "randperm",
          "the dtype can't hold n - 1");
  require(device.kind == Device::Kind::cpu || length <= cuda::kMaxPermutationLength, "randperm",
          "on a GPU, n is at most 2^32");
  check_state("randperm", state);
  check_operands("randperm", {}, {&output});
  require_device("randperm", device);
  if (length == 0) return;

  PermutationProblem problem{.device = device,
                             .length = length,
                             .output = {.data = output.data(),
                                        .step = output.strides()[0],
                                        .dtype = output.dtype(),
                                        .width = size_of(output.dtype())},
                             .twister = state.twister};
  std::vector<Fill> fills;
  if (Philox* const philox = state.philox) {
    const int bits = PermutationKeys::bits_for(length);
    fills = plan_fills({.count = length,
                        .width = bits <= 32 ? 4 : 8,
                        .per_block = 2,
                        .max_lanes = max_lanes(device, is_like_torch)},
                       *philox);
    problem.fills = fills;
    problem.keys = {.bits = bits, .seed = philox->seed, .tie_counter = philox->offset / 4};
    philox->offset += round_up(length, 4);
  }
  run_variant(problem, context);
}

/// `topk` is null for the public function.
void draw_rows(const View& weights, const View& indices, detail::TorchState state,
               const MultinomialOptions& options, const detail::TorchTopk* topk,
               const Context& context, bool widens_noise) {
  constexpr std::string_view kOp = "multinomial";
  const int axis = weights.rank() - 1;
  require(is_float(weights.dtype()) && (axis == 0 || axis == 1), kOp,
          "the weights must be 1- or 2-dim floating-point");
  require(indices.dtype() == DType::int64 && indices.rank() == weights.rank() &&
              (axis == 0 || indices.sizes()[0] == weights.sizes()[0]),
          kOp, "the indices must be int64, with a row for each row of weights");
  const std::int64_t categories = weights.sizes()[axis];
  const std::int64_t draws = indices.sizes()[axis];
  require(draws <= categories || (options.replacement && categories > 0), kOp,
          "there are too few categories for so many draws");
  check_state(kOp, state);
  check_operands(kOp, {&weights}, {&indices});
  const Device device = weights.device();
  require_device(kOp, device);
  if (indices.element_count() == 0) return;

  const DType dtype = weights.dtype();
  const bool is_like_torch = topk != nullptr;
  const bool is_on_host = device.kind == Device::Kind::cpu;
  const bool is_keyed = !options.replacement || draws == 1;
  const MemoryOrder order(indices);
  const DType key_dtype = widens_noise ? std::max(dtype, DType::float32) : dtype;
  // On the host PyTorch's float16 noise can round to zero, and its 0 / 0 would win.
  const bool ranks_zero_last = !is_like_torch || (is_on_host && key_dtype == DType::float16);
  MultinomialProblem problem{.device = device,
                             .dtype = dtype,
                             .weights = Rows::along(weights, axis, order),
                             .indices = Rows::along(indices, axis, order),
                             .is_keyed = is_keyed,
                             .key_dtype = key_dtype,
                             .zero_key = ranks_zero_last ? -1.0F : 0.0F,
                             .sums_in_float64 = !is_like_torch || dtype == DType::float64 ||
                                                categories > kMaxFloat32Categories,
                             .topk = draws > 1 ? topk : nullptr,
                             .asserts = is_like_torch,
                             .state = state};
  std::optional<Staged> staged;
  if (!is_like_torch || !is_keyed) {
    staged.emplace(weights, Staged::Use::input, context);
    problem.weights =
        Rows::packed(staged->data(), size_of(dtype), problem.weights.count, categories);
  }
  std::vector<Fill> fills;
  if (!is_on_host) {
    const DType noise_dtype = is_like_torch ? key_dtype : dtype;
    const int width = is_keyed ? size_of(noise_dtype) : 8;
    fills = plan_fills({.count = is_keyed ? weights.element_count() : indices.element_count(),
                        .width = width,
                        .per_block = width == 8 ? 2U : 4U,
                        .max_lanes = max_lanes(device, is_like_torch)},
                       *state.philox);
    problem.fills = fills;
  } else {
    cpu::check_weights(problem, context);
  }
  run_variant(problem, context);
}

}  // namespace

Philox randperm(const View& output, Philox state, const Context& context) {
  permute(output, {.philox = &state}, false, context);
  return state;
}

void detail::randperm(const View& output, TorchState state, const Context& context) {
  permute(output, state, true, context);
}

Philox multinomial(const View& weights, const View& indices, Philox state,
                   const MultinomialOptions& options, const Context& context) {
  draw_rows(weights, indices, {.philox = &state}, options, nullptr, context,
            /*widens_noise=*/true);
  return state;
}

void detail::multinomial(const View& weights, const View& indices, TorchState state,
                         const MultinomialOptions& options, const TorchTopk& topk,
                         const Context& context, bool widens_noise) {
  draw_rows(weights, indices, state, options, &topk, context, widens_noise);
}

}  // namespace gemcut
