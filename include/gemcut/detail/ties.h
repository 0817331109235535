// Internal: finds out, on the host, whether a result could depend on the order of ties.
#pragma once

#include <cstdint>
#include <optional>

#include "gemcut/context.h"
#include "gemcut/detail/export.h"
#include "gemcut/select.h"
#include "gemcut/view.h"

namespace gemcut::detail {

/// Counts the rows along `axis`, which are in order, in which two neighbours are equal. `flags`, if
/// given, is boolean with one element along `axis`, and gets whether each row has them.
GEMCUT_API std::int64_t count_tied_rows(const View& sorted, int axis, bool any_nan_ties,
                                        const View* flags, const Context& context);

/// Copies, from `first` on along `axis`, as many elements as `to` has there.
GEMCUT_API void copy_columns(const View& from, int axis, std::int64_t first, const View& to,
                             const Context& context);

/// Floating-point values that compare as equal, though their bits may differ.
struct Lookalikes {
  bool has_nan = false;
  bool has_zero = false;  ///< With no sign.
  bool has_negative_zero = false;
};

GEMCUT_API Lookalikes find_lookalikes(const View& view, const Context& context);

/// The elements from `first_rank` on in the ascending order, as many as the outputs have along
/// `axis`. The select family defines it.
GEMCUT_API void select_ranks(const View& input, int axis, std::int64_t first_rank,
                             const View& values, const View& indices, const Context& context);

/// A top-k that also counts, and sets contiguous `flags` for, the rows in which an answer equals
/// another element. Only the kernels for short rows can: if it returns no count, it has written no
/// answers.
GEMCUT_API std::optional<std::int64_t> topk_marking_ties(const View& input, std::int64_t k,
                                                         const View& values, const View& indices,
                                                         const TopkOptions& options,
                                                         bool any_nan_ties, const View& flags,
                                                         const Context& context);
GEMCUT_API std::optional<std::int64_t> kthvalue_marking_ties(const View& input, std::int64_t k,
                                                             const View& values,
                                                             const View& indices, int axis,
                                                             const View& flags,
                                                             const Context& context);

}  // namespace gemcut::detail
