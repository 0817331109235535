// triu and tril, and their in-place forms.

#include "gemcut/triangle.h"

#include <ATen/core/Tensor.h>
#include <ATen/ops/tril_ops.h>
#include <ATen/ops/triu_ops.h>

#include <numeric>

#include "gemcut/detail/layout.h"
#include "hooks/hook.h"
#include "hooks/tensors.h"

namespace gemcut::torch_adapter::triangle_family {
namespace {

/// Whether two elements of one matrix have the same address.
bool matrix_shares_memory(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return false;
  const std::int64_t rows = tensor.size(-2);
  const std::int64_t columns = tensor.size(-1);
  const std::int64_t common = std::gcd(tensor.stride(-2), tensor.stride(-1));
  if (common == 0) return rows * columns > 1;
  // The fewest rows down and columns back that lead to the same address.
  return tensor.stride(-1) / common < rows && tensor.stride(-2) / common < columns;
}

/// An expanded dimension repeats one matrix, so the view keeps it only once.
View distinct_matrices(const View& view) {
  Dims sizes = view.sizes();
  for (int dim = 0; dim < view.rank() - 2; ++dim) {
    if (view.strides()[dim] == 0) sizes[dim] = std::min<std::int64_t>(sizes[dim], 1);
  }
  return {view.data(), view.dtype(), sizes, view.strides(), view.device()};
}

template <auto Keep>
Verdict plan(Job& job, const at::Tensor& input, const c10::SymInt& diagonal) {
  GEMCUT_REQUIRE(judge_movable(input));
  if (input.dim() < 2 || !diagonal.maybe_as_int()) return Verdict::arguments;
  const TriangleOptions options{.diagonal = diagonal.expect_int()};
  if (!job.is_in_place()) {
    return job.take(input.device(), {{input.sizes(), input.scalar_type()}},
                    [&](const Context& context) {
                      Keep(input_view(input), output_view(job.result()), options, context);
                    });
  }
  const bool may_overlap = !input.is_contiguous();
  const bool is_refused = may_overlap && matrix_shares_memory(input);
  if (may_overlap && !is_refused &&
      detail::may_overlap_itself(distinct_matrices(input_view(input))))
    return Verdict::overlap;
  return job.take(input.device(), {}, [&](const Context& context) {
    TORCH_CHECK(!is_refused, Keep == triu ? "triu_" : "tril_",
                ": elements of the matrix share memory, so zeroing some would change others. "
                "clone() the tensor first.");
    const View view = may_overlap ? distinct_matrices(output_view(input)) : output_view(input);
    Keep(view, view, options, context);
  });
}

}  // namespace

GEMCUT_BIND(triangle, bindings) {
  bindings.on_devices<ops::triu, ops::triu_out, ops::triu_>(plan<triu>);
  bindings.on_devices<ops::tril, ops::tril_out, ops::tril_>(plan<tril>);
}

}  // namespace gemcut::torch_adapter::triangle_family
