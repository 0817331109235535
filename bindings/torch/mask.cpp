// nonzero, the masked_ operators, where, any, all and isin.

#include "gemcut/mask.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/_index_put_impl_ops.h>
#include <ATen/ops/all_ops.h>
#include <ATen/ops/any_ops.h>
#include <ATen/ops/copy_native.h>
#include <ATen/ops/index_ops.h>
#include <ATen/ops/isin_ops.h>
#include <ATen/ops/masked_fill_ops.h>
#include <ATen/ops/masked_scatter_ops.h>
#include <ATen/ops/masked_select_ops.h>
#include <ATen/ops/nonzero_ops.h>
#include <ATen/ops/nonzero_static_ops.h>
#include <ATen/ops/result_type_ops.h>
#include <ATen/ops/where_ops.h>

#include "hooks/hook.h"
#include "hooks/reduced.h"
#include "mask_subscript.h"

namespace gemcut::torch_adapter::mask_family {
namespace {

Verdict judge_masked(const at::Tensor& input, const at::Tensor& mask) {
  GEMCUT_REQUIRE(judge_writable(input));
  if (mask.scalar_type() != at::kBool) return Verdict::dtype;
  if (mask.device() != input.device() || !at::are_expandable(input.sizes(), mask.sizes()))
    return Verdict::arguments;
  return mask.dim() < kMaxRank ? judge_memory(mask) : Verdict::dimensions;
}

/// A complex number is true if either part is.
at::Tensor without_complex(const at::Tensor& input) {
  return input.is_complex() ? input.to(at::kBool) : input;
}

at::Tensor broadcast(const at::Tensor& tensor, at::IntArrayRef sizes) {
  return tensor.sizes() == sizes ? tensor : tensor.expand(sizes);
}

/// A mask that is constant along its first or last dimensions chooses whole slices. This is the
/// mask's view without those dimensions.
struct Core {
  int first = 0;
  int end;
  View view;

  Core(const at::Tensor& mask, bool drops_first)
      : end(static_cast<int>(mask.dim())), view(input_view(mask)) {
    if (mask.numel() == 0) return;
    const auto is_constant = [&](int dim) {
      return mask.sizes()[dim] == 1 || mask.strides()[dim] == 0;
    };
    while (end > 0 && is_constant(end - 1)) --end;
    while (drops_first && first < end && is_constant(first)) ++first;
    view = {view.data(), DType::boolean, dims_for(mask.sizes().slice(first, end - first)),
            dims_for(mask.strides().slice(first, end - first)), view.device()};
  }

  /// Reshapes a flat view to the sizes of `full`, with one dimension of size `count` in place of
  /// the mask's.
  [[nodiscard]] View packed(const View& flat, const View& full, std::int64_t count) const {
    at::DimVector sizes;
    for (int dim = 0; dim < first; ++dim) sizes.push_back(full.sizes()[dim]);
    sizes.push_back(count);
    for (int dim = end; dim < full.rank(); ++dim) sizes.push_back(full.sizes()[dim]);
    Dims strides = View::row_major_strides(dims_for(sizes));
    // The two parts of an element are neighbours, whatever its stride.
    const int parts = flat.rank();
    for (int dim = 0; dim < strides.rank() - (parts - 1); ++dim)
      strides[dim] = strides[dim] / parts * flat.strides()[0];
    return {flat.data(), flat.dtype(), dims_for(sizes), strides, flat.device()};
  }

  [[nodiscard]] std::int64_t elements_per_true(const at::Tensor& mask) const {
    return c10::multiply_integers(mask.sizes().slice(0, first)) *
           c10::multiply_integers(mask.sizes().slice(end));
  }
};

Verdict plan_nonzero(Job& job, const at::Tensor& input) {
  GEMCUT_REQUIRE(judge_writable(input));
  if (is_being_captured(input)) return Verdict::capture;
  return job.take(input.device(), {Form::sized_late(at::kLong)}, [&](const Context& context) {
    const auto make_output = [&](std::int64_t count) {
      return output_view(job.size_result(
          input.device(), {{count, input.dim()},
                           at::kLong,
                           {1, std::max<std::int64_t>(count, input.is_cpu() ? 0 : 1)},
                           input.is_cpu()}));
    };
    nonzero(input_view(without_complex(input)), std::ref(make_output), context);
  });
}

Verdict plan_nonzero_static(Job& job, const at::Tensor& input, const c10::SymInt& size,
                            std::int64_t filler) {
  GEMCUT_REQUIRE(judge_writable(input));
  const std::int64_t rows = size.maybe_as_int().value_or(-1);
  if (rows <= 0 || input.dim() == 0) return Verdict::arguments;
  return job.take(at::kCPU, {{{rows, input.dim()}, at::kLong}}, [&](const Context& context) {
    auto* const result = static_cast<std::int64_t*>(job.result().mutable_data_ptr());
    at::Tensor surplus;
    const auto make_output = [&](std::int64_t count) {
      if (count <= rows) return View(result, {count, input.dim()});
      return output_view(surplus = new_contiguous({count, input.dim()}, at::kLong, at::kCPU));
    };
    const std::int64_t found =
        nonzero(input_view(without_complex(input)), std::ref(make_output), context);
    if (found > rows) {
      std::copy_n(static_cast<const std::int64_t*>(surplus.const_data_ptr()), rows * input.dim(),
                  result);
    } else {
      std::fill(result + found * input.dim(), result + rows * input.dim(), filler);
    }
  });
}

Verdict plan_masked_select(Job& job, const at::Tensor& input, const at::Tensor& given_mask) {
  GEMCUT_REQUIRE(judge_masked(input, given_mask));
  if (input.dim() >= kMaxRank - 1) return Verdict::dimensions;
  if (is_being_captured(input)) return Verdict::capture;
  const at::DimVector sizes = at::infer_size_dimvector(input.sizes(), given_mask.sizes());
  return job.take(
      input.device(), {Form::sized_late(input.scalar_type())}, [&](const Context& context) {
        const at::Tensor mask = broadcast(given_mask, sizes);
        const Core core(mask, true);
        const Moves moves(input, true);
        const View full = moves.input(broadcast(input, sizes), 0);
        const auto make_output = [&](std::int64_t count) {
          const at::Tensor& result = job.size_result(
              input.device(), {count * core.elements_per_true(mask), input.scalar_type()});
          return core.packed(moves.output(result), full, count);
        };
        masked_select(full, core.first, core.view, std::ref(make_output), context);
      });
}

/// On the host, to a contiguous tensor. Stock would rewrite every true byte as 1.
void copy_small(const at::Tensor& from, const at::Tensor& to) {
  if (from.is_contiguous() && from.scalar_type() != at::kBool) {
    std::memcpy(to.mutable_data_ptr(), from.const_data_ptr(), from.nbytes());
  } else {
    at::native::copy_(const_cast<at::Tensor&>(to), from);
  }
}

Verdict plan_masked_scatter(Job& job, const at::Tensor& input, const at::Tensor& given_mask,
                            const at::Tensor& source) {
  GEMCUT_REQUIRE(judge_masked(input, given_mask));
  GEMCUT_REQUIRE(judge_memory(source));
  if (input.dim() >= kMaxRank - 1) return Verdict::dimensions;
  if (source.scalar_type() != input.scalar_type() || source.device() != input.device() ||
      !at::is_expandable_to(given_mask.sizes(), input.sizes())) {
    return Verdict::arguments;
  }
  job.spares_targets = true;
  return job.take(
      input.device(), {{input.sizes(), input.scalar_type()}}, [&](const Context& context) {
        const at::Tensor& result = job.result();
        if (!job.is_in_place()) copy_small(input, result);
        const at::Tensor mask = broadcast(given_mask, input.sizes());
        const Core core(mask, false);
        const Moves moves(input, true);
        const View full = moves.output(result, 0);
        const at::Tensor flat =
            source.dim() == 1 || source.is_contiguous() ? source : source.reshape(-1);
        masked_assign(
            full, 0, core.view,
            core.packed(moves.flat(flat), full, flat.numel() / core.elements_per_true(mask)),
            {.allows_spare_values = true}, context);
      });
}

/// Stock's own steps would be much of a small call. Other calls reach our in-place form through
/// them.
bool masked_scatter_gains(const at::Tensor& input, const at::Tensor& mask,
                          const at::Tensor& /*source*/) {
  return input.numel() > 0 && input.numel() <= 1 << 12 &&
         at::is_expandable_to(mask.sizes(), input.sizes());
}

Verdict fill(Job& job, const at::Tensor& input, const at::Tensor& mask, const at::Tensor& value) {
  const at::DimVector sizes = at::infer_size_dimvector(input.sizes(), mask.sizes());
  if (job.is_in_place() && input.sizes() != at::IntArrayRef(sizes)) return Verdict::arguments;
  return take_fill(job, input, mask, value, sizes);
}

Verdict plan_masked_fill(Job& job, const at::Tensor& input, const at::Tensor& mask,
                         const at::Scalar& value) {
  GEMCUT_REQUIRE(judge_masked(input, mask));
  return fill(job, input, mask, element_for(value, input));
}

Verdict plan_masked_fill_by_tensor(Job& job, const at::Tensor& input, const at::Tensor& mask,
                                   const at::Tensor& value) {
  GEMCUT_REQUIRE(judge_masked(input, mask));
  GEMCUT_REQUIRE(judge_writable(value));
  if (value.dim() > 0 || (value.is_cuda() && input.is_cpu())) return Verdict::arguments;
  // Unlike stock, this does not wait for the value.
  const bool is_ready = value.is_cuda() && value.device() == input.device() &&
                        value.scalar_type() == input.scalar_type();
  return fill(job, input, mask, is_ready ? value : element_for(value.item(), input));
}

Verdict plan_where(Job& job, const at::Tensor& mask, const at::Tensor& first,
                   const at::Tensor& second) {
  if (mask.scalar_type() != at::kBool) return Verdict::dtype;
  if (mask.dim() >= kMaxRank) return Verdict::dimensions;
  GEMCUT_REQUIRE(judge_memory(mask));
  at::DimVector sizes(mask.sizes());
  for (const at::Tensor* const each : {&first, &second}) {
    GEMCUT_REQUIRE(judge_writable(*each));
    if (each->dim() >= kMaxRank) return Verdict::dimensions;
    const bool is_host_number =
        each->is_cpu() && each->dim() == 0 && !first.is_complex() && !second.is_complex();
    if (each->device() != mask.device() && !is_host_number) return Verdict::arguments;
    if (each->dim() == 0 || each->sizes() == at::IntArrayRef(sizes)) continue;
    if (!at::are_expandable(sizes, each->sizes())) return Verdict::arguments;
    sizes = at::infer_size_dimvector(sizes, each->sizes());
  }
  const at::ScalarType dtype = first.scalar_type() == second.scalar_type()
                                   ? first.scalar_type()
                                   : ops::result_type_Tensor::call(first, second);
  if (dtype == at::kComplexHalf) return Verdict::dtype;
  const at::Tensor if_true = first.scalar_type() == dtype ? first : first.to(dtype);
  const at::Tensor if_false = second.scalar_type() == dtype ? second : second.to(dtype);
  return job.take(mask.device(),
                  {{sizes, dtype, strides_of_elementwise(sizes, {&mask, &if_true, &if_false})}},
                  [&](const Context& context) {
                    const Moves moves(job.result(), true);
                    where(moves.beside(mask), moves.input(if_true), moves.input(if_false),
                          moves.output(job.result()), context);
                  });
}

template <auto Reduce>
Verdict plan_along_dims(Job& job, const at::Tensor& input, at::OptionalIntArrayRef dims,
                        bool keepdim) {
  GEMCUT_REQUIRE(judge_writable(input));
  const Reduced reduced(input, dims.value_or(at::IntArrayRef()), keepdim);
  // An empty list reduces nothing.
  if (!reduced.is_valid() || (dims && dims->empty())) return Verdict::arguments;
  return job.take(
      input.device(), {{reduced.sizes(), input.scalar_type() == at::kByte ? at::kByte : at::kBool}},
      [&](const Context& context) {
        const View output = reduced.view(job.result());
        Reduce(input_view(without_complex(input)),
               {output.data(), DType::boolean, output.sizes(), output.strides(), output.device()},
               context);
      });
}

template <auto Reduce>
Verdict plan_along_dim(Job& job, const at::Tensor& input, std::int64_t dim, bool keepdim) {
  return plan_along_dims<Reduce>(job, input, at::IntArrayRef(dim), keepdim);
}

template <auto Reduce>
Verdict plan_whole(Job& job, const at::Tensor& input) {
  return plan_along_dims<Reduce>(job, input, std::nullopt, false);
}

Verdict plan_isin(Job& job, const at::Tensor& elements, const at::Tensor& members,
                  bool assumes_unique, bool invert) {
  for (const at::Tensor* const each : {&elements, &members}) {
    GEMCUT_REQUIRE(each->scalar_type() == at::kBool ? Verdict::dtype : judge_common_dtype(*each));
  }
  // If they are not unique after all, stock's answer depends on its path.
  if (assumes_unique || members.device() != elements.device()) return Verdict::arguments;
  // Stock's path also decides whether a 0-dim tensor affects the common dtype.
  const at::ScalarType dtype = c10::promoteTypes(elements.scalar_type(), members.scalar_type());
  if (elements.scalar_type() != members.scalar_type() &&
      ops::result_type_Tensor::call(elements, members) != dtype)
    return Verdict::dtype;
  return job.take(elements.device(), {{elements.sizes(), at::kBool}}, [&](const Context& context) {
    isin(input_view(elements.to(dtype)), input_view(members.to(dtype)), output_view(job.result()),
         {.invert = invert}, context);
  });
}

}  // namespace

GEMCUT_BIND(mask, bindings) {
  bindings.for_masks<ops::index_Tensor, ops::index_Tensor_out>(plan_index);
  bindings.for_masks<ops::_index_put_impl_>(plan_index_put);
  bindings.on_devices<ops::nonzero, ops::nonzero_out>(plan_nonzero);
  bindings.on_cpu<ops::nonzero_static>(nullptr, plan_nonzero_static);
  bindings.on_devices<ops::masked_select, ops::masked_select_out>(plan_masked_select);
  bindings.on_devices<ops::masked_scatter_>(plan_masked_scatter);
  bindings.on_cpu<ops::masked_scatter>(masked_scatter_gains, plan_masked_scatter);
  bindings.on_devices<ops::masked_fill_Scalar, ops::masked_fill__Scalar>(plan_masked_fill);
  bindings.on_devices<ops::masked_fill_Tensor, ops::masked_fill__Tensor>(
      plan_masked_fill_by_tensor);
  bindings.on_devices<ops::where_self, ops::where_self_out>(plan_where);
  bindings.on_devices<ops::any, ops::any_all_out>(plan_whole<any>);
  bindings.on_devices<ops::any_dim, ops::any_out>(plan_along_dim<any>);
  bindings.on_devices<ops::any_dims, ops::any_dims_out>(plan_along_dims<any>);
  bindings.on_devices<ops::all, ops::all_all_out>(plan_whole<all>);
  bindings.on_devices<ops::all_dim, ops::all_out>(plan_along_dim<all>);
  bindings.on_devices<ops::all_dims, ops::all_dims_out>(plan_along_dims<all>);
  bindings.on_devices<ops::isin_Tensor_Tensor, ops::isin_Tensor_Tensor_out>(plan_isin);
}

}  // namespace gemcut::torch_adapter::mask_family
