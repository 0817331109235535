// sort, argsort and msort. PyTorch's other forms of sort all lead to the two stable ones.
#pragma once

#include <ATen/ExpandUtils.h>
#include <ATen/ops/argsort_ops.h>
#include <ATen/ops/msort_ops.h>
#include <ATen/ops/sort_ops.h>

#include "gemcut/sort.h"
#include "hook.h"
#include "tensors.h"

namespace gemcut::torch_adapter::sort_family {

inline Operator sort{.name = "sort"};
inline Operator argsort{.name = "argsort"};
inline Operator msort{.name = "msort"};

inline Verdict judge_input(const at::Tensor& input, std::int64_t dim) {
  return has_dim(input, dim) ? judge_tensor(input) : Verdict::arguments;
}

/// Results are dense, with their dimensions in the input's order.
inline at::DimVector result_strides(const at::Tensor& input) {
  if (input.is_non_overlapping_and_dense()) return at::DimVector(input.strides());
  return at::DimVector(at::infer_dense_strides(input.sizes(), input.strides()));
}

inline at::Tensor new_result(const at::Tensor& input, at::ScalarType dtype) {
  return new_tensor(input.sizes(), result_strides(input), dtype, input.device());
}

inline SortOptions options(std::int64_t dim, bool descending) {
  return {.dim = static_cast<int>(dim), .descending = descending};
}

struct Sort {
  using Stable = std::optional<bool>;

  static Ties ties(const at::Tensor& /*input*/, Stable stable, const auto&...) {
    return stable.value_or(false) ? Ties::fixed : Ties::positions;
  }

  static Verdict judge(const at::Tensor& input, Stable, std::int64_t dim, bool /*descending*/) {
    return judge_input(input, dim);
  }

  static std::tuple<at::Tensor, at::Tensor> run(const at::Tensor& input, Stable, std::int64_t dim,
                                                bool descending) {
    at::Tensor values = new_result(input, input.scalar_type());
    at::Tensor indices = new_result(input, at::kLong);
    fill(input, options(dim, descending), values, indices);
    return {std::move(values), std::move(indices)};
  }

  static Verdict judge(const at::Tensor& input, Stable, std::int64_t dim, bool /*descending*/,
                       at::Tensor& values, at::Tensor& indices) {
    const Verdict verdict = judge_input(input, dim);
    if (verdict != Verdict::ours) return verdict;
    return judge_outs(input, {values_out(input, values), indices_out(input, indices)});
  }

  static std::tuple<at::Tensor&, at::Tensor&> run(const at::Tensor& input, Stable, std::int64_t dim,
                                                  bool descending, at::Tensor& values,
                                                  at::Tensor& indices) {
    const at::DimVector strides = result_strides(input);
    values_out(input, values).resize(strides);
    indices_out(input, indices).resize(strides);
    fill(input, options(dim, descending), values, indices);
    return {values, indices};
  }

 private:
  static Out values_out(const at::Tensor& input, const at::Tensor& values) {
    return {.tensor = values, .sizes = input.sizes(), .dtype = input.scalar_type()};
  }
  static Out indices_out(const at::Tensor& input, const at::Tensor& indices) {
    return {.tensor = indices, .sizes = input.sizes(), .dtype = at::kLong};
  }
  static void fill(const at::Tensor& input, const SortOptions& options, const at::Tensor& values,
                   const at::Tensor& indices) {
    gemcut::sort(input_view(input), output_view(values), output_view(indices), options,
                 Loans(input.device()).context());
  }
};

/// Spares the values that stock sorts and throws away.
struct Argsort {
  static Ties ties(const at::Tensor& /*input*/, std::int64_t, bool) { return Ties::positions; }
  static Ties ties(const at::Tensor& input, bool stable, std::int64_t, bool) {
    return Sort::ties(input, stable);
  }

  static Verdict judge(const at::Tensor& input, std::int64_t dim, bool /*descending*/) {
    return is_plain(input) ? judge_input(input, dim) : Verdict::layout;
  }
  static at::Tensor run(const at::Tensor& input, std::int64_t dim, bool descending) {
    at::Tensor indices = new_result(input, at::kLong);
    gemcut::argsort(input_view(input), output_view(indices), options(dim, descending),
                    Loans(input.device()).context());
    return indices;
  }

  static Verdict judge(const at::Tensor& input, bool /*stable*/, std::int64_t dim,
                       bool descending) {
    return judge(input, dim, descending);
  }
  static at::Tensor run(const at::Tensor& input, bool /*stable*/, std::int64_t dim,
                        bool descending) {
    return run(input, dim, descending);
  }
};

/// Spares the indices, unless a gradient needs them.
struct Msort {
  static Ties ties(const at::Tensor& input) { return ties_among_values(input); }

  static Verdict judge(const at::Tensor& input) {
    return is_plain(input) && !needs_gradient(input) ? judge_tensor(input) : Verdict::layout;
  }
  static at::Tensor run(const at::Tensor& input) {
    at::Tensor values = new_result(input, input.scalar_type());
    gemcut::sort(input_view(input), output_view(values), options(0, false),
                 Loans(input.device()).context());
    return values;
  }
};

inline void register_with(Registrar& registrar) {
  registrar.on_devices<at::_ops::sort_stable, sort, Sort>();
  registrar.on_devices<at::_ops::sort_values_stable, sort, Sort>();
  registrar.as_composite<at::_ops::argsort, argsort, Argsort>();
  registrar.as_composite<at::_ops::argsort_stable, argsort, Argsort>();
  registrar.as_composite<at::_ops::argsort_stable_out, argsort>();
  registrar.as_composite<at::_ops::msort, msort, Msort>();
  registrar.as_composite<at::_ops::msort_out, msort>();
}

}  // namespace gemcut::torch_adapter::sort_family
