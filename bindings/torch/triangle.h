// triu and tril, and their in-place forms.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/tril_ops.h>
#include <ATen/ops/triu_ops.h>

#include <numeric>

#include "gemcut/triangle.h"
#include "hook.h"
#include "tensors.h"

namespace gemcut::torch_adapter::triangle_family {

inline Operator triu{"triu"};
inline Operator tril{"tril"};
inline Operator triu_in_place{"triu_"};
inline Operator tril_in_place{"tril_"};

inline Verdict judge_input(const at::Tensor& input, const c10::SymInt& diagonal) {
  const at::ScalarType type = input.scalar_type();
  if (!dtype_for(type) && !at::isComplexType(type) && !at::isFloat8Type(type)) {
    return Verdict::dtype;
  }
  return input.dim() >= 2 && diagonal.maybe_as_int() ? judge_memory(input) : Verdict::arguments;
}

inline TriangleOptions options(const c10::SymInt& diagonal) {
  return {.diagonal = diagonal.expect_int()};
}

template <auto Keep>
struct Copying {
  static Verdict judge(const at::Tensor& input, const c10::SymInt& diagonal) {
    return judge_input(input, diagonal);
  }
  static at::Tensor run(const at::Tensor& input, const c10::SymInt& diagonal) {
    at::Tensor result = new_contiguous(input.sizes(), input.scalar_type(), input.device());
    fill(input, diagonal, result);
    return result;
  }

  static Verdict judge(const at::Tensor& input, const c10::SymInt& diagonal, at::Tensor& result) {
    const Verdict verdict = judge_input(input, diagonal);
    return verdict == Verdict::ours ? judge_outs(input, {out(input, result)}) : verdict;
  }
  static at::Tensor& run(const at::Tensor& input, const c10::SymInt& diagonal, at::Tensor& result) {
    out(input, result).resize(c10::contiguous_strides(input.sizes()));
    fill(input, diagonal, result);
    return result;
  }

 private:
  static Out out(const at::Tensor& input, const at::Tensor& result) {
    return {.tensor = result, .sizes = input.sizes(), .dtype = input.scalar_type()};
  }
  static void fill(const at::Tensor& input, const c10::SymInt& diagonal, const at::Tensor& result) {
    Keep(input_view(input), output_view(result), options(diagonal),
         Loans(input.device()).context());
  }
};

/// Whether two elements of one matrix have the same address.
inline bool matrix_shares_memory(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return false;
  const std::int64_t rows = tensor.size(-2);
  const std::int64_t columns = tensor.size(-1);
  const std::int64_t common = std::gcd(tensor.stride(-2), tensor.stride(-1));
  if (common == 0) return rows * columns > 1;
  // The fewest rows down and columns back that lead to the same address.
  return tensor.stride(-1) / common < rows && tensor.stride(-2) / common < columns;
}

/// Of the matrices that an expanded dimension repeats, one stands for all.
inline View distinct_matrices(const View& view) {
  Dims sizes = view.sizes();
  for (int dim = 0; dim < view.rank() - 2; ++dim) {
    if (view.strides()[dim] == 0) sizes[dim] = std::min<std::int64_t>(sizes[dim], 1);
  }
  return {view.data(), view.dtype(), sizes, view.strides(), view.device()};
}

template <auto Keep, const Operator& Owner>
struct InPlace {
  static Verdict judge(const at::Tensor& tensor, const c10::SymInt& diagonal) {
    const Verdict verdict = judge_input(tensor, diagonal);
    if (verdict != Verdict::ours || matrix_shares_memory(tensor)) return verdict;
    return detail::may_overlap_itself(distinct_matrices(input_view(tensor))) ? Verdict::overlap
                                                                             : Verdict::ours;
  }
  static at::Tensor& run(at::Tensor& tensor, const c10::SymInt& diagonal) {
    TORCH_CHECK(!matrix_shares_memory(tensor), Owner.name,
                ": elements of the matrix share memory, so zeroing some would change others. "
                "clone() the tensor first.");
    const View view = distinct_matrices(output_view(tensor));
    Keep(view, view, options(diagonal), Loans(tensor.device()).context());
    return tensor;
  }
};

inline void register_with(Registrar& registrar) {
  registrar.on_devices<at::_ops::triu, triu, Copying<gemcut::triu>>();
  registrar.on_devices<at::_ops::tril, tril, Copying<gemcut::tril>>();
  registrar.on_devices<at::_ops::triu_out, triu, Copying<gemcut::triu>>();
  registrar.on_devices<at::_ops::tril_out, tril, Copying<gemcut::tril>>();
  registrar.on_devices<at::_ops::triu_, triu_in_place, InPlace<gemcut::triu, triu_in_place>>();
  registrar.on_devices<at::_ops::tril_, tril_in_place, InPlace<gemcut::tril, tril_in_place>>();
}

}  // namespace gemcut::torch_adapter::triangle_family
