#include "cpu/product/multiplier.h"

#include <algorithm>
#include <cstring>

namespace gemcut::cpu {
namespace {

/// The outer method sums in stretches, which bounds its rounding error. That shows only in float32,
/// where it is least for stretches near the root of the depth.
std::int64_t stretch_for(Method method, DType dtype, std::int64_t depth) {
  if (dtype != DType::float32 || depth > 16384) return 256;
  if (depth > 256) return depth > 2048 ? 128 : 64;
  if (method == Method::fine)
    return depth > 48 ? 16 : std::min<std::int64_t>(ceil_div(depth, 3), 8);
  return depth > 64 ? 32 : 64;
}

/// With so few rows, reading the second matrix is most of the work.
constexpr std::int64_t kFewRows = 6;
/// Elements that share the L2 cache with the other operands.
constexpr std::int64_t kPackedElements = 64 << 10;
constexpr std::int64_t kGroupElements = 32 << 10;
constexpr std::int64_t kStreamLead = 768;

}  // namespace

Multiplier::Multiplier(Method method, Pairing pairing, DType dtype, BlockSizes most, Isa isa)
    : method_(method),
      pairing_(pairing),
      width_(size_of(dtype)),
      dots_(DotKernels::of(dtype, isa)),
      kernels_(ProductKernels::of(isa)),
      mover_(dtype, dtype, isa),
      widener_(dtype, DType::float32, isa),
      float_mover_(DType::float32, DType::float32, isa),
      most_rows_(most.rows) {
  if (method == Method::dots) {
    const auto stretches = std::clamp<std::int64_t>(kPackedElements / most.rows / kDotDepth, 1, 8);
    depth_ = std::min(stretches * kDotDepth, round_up(most.depth, dots_.step));
    columns_ = round_up(std::min(kGroupElements / depth_, most.columns), kDotColumns);
  } else {
    depth_ = std::min(stretch_for(method, dtype, most.depth), most.depth);
    columns_ = std::min<std::int64_t>(most.rows <= kFewRows ? 512 : 128, most.columns);
  }
}

void Multiplier::take_buffers(Scratch::Cutter& cutter) {
  first_ = cutter.take<std::byte>(most_rows_ * pitch_for(depth_) * 4);
  if (method_ == Method::dots) {
    second_ = cutter.take<std::byte>(columns_ * depth_ * width_);
  } else {
    second_ = cutter.take<std::byte>(depth_ * pitch_for(columns_) * 4);
    partial_ = cutter.take<float>(most_rows_ * pitch_for(columns_));
  }
}

void Multiplier::multiply(const Matrix& first, const Matrix& second, BlockSizes sizes,
                          Sums sums) const {
  method_ == Method::dots ? by_dots(first, second, sizes, sums)
                          : by_outer(first, second, sizes, sums);
}

std::int64_t Multiplier::pad(const Matrix& matrix, std::int64_t rows, std::int64_t depth) const {
  const std::int64_t pitch = round_up(depth, dots_.step);
  if (pitch != depth || rows % kDotColumns != 0)
    std::memset(second_, 0, round_up(rows, kDotColumns) * pitch * width_);
  mover_.read(matrix.data, patch_of(matrix, rows, depth), second_, pitch);
  return pitch * width_;
}

void Multiplier::by_dots(const Matrix& first, const Matrix& second, BlockSizes sizes,
                         Sums sums) const {
  for (std::int64_t done = 0, depth = 0; done < sizes.depth; done += depth) {
    depth = std::min(depth_, sizes.depth - done);
    // Rows that end in a partial vector must be copied, so that end is multiplied separately.
    if (depth % dots_.step != 0 && depth > kDotDepth) depth -= depth % kDotDepth;
    DotBlock block{.packed = first_,
                   .sums_pitch = sums.pitch,
                   .rows = static_cast<int>(sizes.rows),
                   .depth = static_cast<int>(round_up(depth, dots_.step)),
                   .is_spread = sizes.rows <= dots_.tile_rows,
                   .adds = done > 0};
    block.packed_pitch = pitch_for(block.depth * dots_.packed_width / 4) * 4;
    // Calls `visit(first row, rows, their data, their pitch)` for contiguous rows of whole steps.
    const auto for_each_group = [&](const Matrix& matrix, std::int64_t count, int multiple,
                                    const auto& visit) {
      const bool is_direct = matrix.column_step == 1 && depth == block.depth;
      for (std::int64_t row = 0, rows = 0; row < count; row += rows) {
        const Matrix own = matrix.from(row, done);
        rows = std::min(is_direct && block.is_spread ? count : columns_, count - row);
        if (is_direct && rows >= multiple) {
          rows -= rows % multiple;
          visit(row, rows, own.data, own.row_step * width_);
        } else {
          visit(row, rows, second_, pad(own, rows, depth));
        }
      }
    };
    if (first.dtype == DType::int16) {
      block.packed = first.from(0, done).data;
      block.packed_pitch = first.row_step * 2;
    } else {
      for_each_group(first, sizes.rows, 1, [&](auto row, auto rows, auto* data, auto pitch) {
        for (std::int64_t i = 0; i < rows; ++i)
          dots_.pack(data + i * pitch, block.depth, first_ + (row + i) * block.packed_pitch);
      });
    }
    for_each_group(second.transposed(), sizes.columns, kDotColumns,
                   [&](auto column, auto columns, auto* data, auto pitch) {
                     block.second = data;
                     block.second_pitch = pitch;
                     // A single tile of rows reads each column once. With more tiles, the group is
                     // read again.
                     block.ahead = block.is_spread ? kStreamLead : columns * pitch;
                     block.sums = sums.data + column;
                     block.columns = static_cast<int>(round_up(columns, kDotColumns));
                     dots_.multiply(block);
                   });
  }
}

void Multiplier::by_outer(const Matrix& first, const Matrix& second, BlockSizes sizes,
                          Sums sums) const {
  const bool is_unbroken = method_ == Method::unbroken || pairing_ == Pairing::chebyshev;
  const bool has_few_rows = sizes.rows <= kFewRows;
  for (std::int64_t done = 0; done < sizes.depth; done += depth_) {
    const std::int64_t depth = std::min(depth_, sizes.depth - done);
    Matrix rows = first.from(0, done);
    if (rows.dtype != DType::float32 || rows.column_step != 1) {
      (rows.dtype == DType::float32 ? float_mover_ : widener_)
          .read(rows.data, patch_of(rows, sizes.rows, depth), first_, pitch_for(depth));
      rows = {first_, DType::float32, pitch_for(depth), 1};
    }
    for (std::int64_t column = 0; column < sizes.columns; column += columns_) {
      const std::int64_t columns = std::min(columns_, sizes.columns - column);
      const std::int64_t pitch = pitch_for(columns);
      // With few rows, each staged element is used only once. So the slab is kept within the L1
      // cache, and to a few streams.
      const std::int64_t slab = has_few_rows ? std::max<std::int64_t>(4096 / columns, 8) : depth;
      const bool adds = done > 0 && !is_unbroken;
      const bool is_partial = adds && slab < depth;
      const Sums totals{sums.data + column, sums.pitch};
      const Sums target = is_partial ? Sums{partial_, pitch} : totals;
      // Far-apart rows that are read many times would evict each other.
      const bool may_be_direct = width_ == 4 && second.column_step == 1 &&
                                 (has_few_rows || std::abs(second.row_step) <= 128);
      for (std::int64_t at = 0; at < depth; at += slab) {
        const std::int64_t count = std::min(slab, depth - at);
        Matrix others = second.from(done + at, column);
        // A row's last vector may reach past its end, but not past the end of the matrix.
        const std::int64_t room = (sizes.depth - done - at - count) * second.row_step;
        const bool has_vectors = columns % kWidestLanes == 0 || room >= kWidestLanes;
        if (!may_be_direct || !has_vectors) {
          // Clears what lies beyond the last column, since a subnormal number there would be slow.
          if (columns % kWidestLanes != 0) std::memset(second_, 0, count * pitch * 4);
          widener_.read(others.data, patch_of(others, count, columns), second_, pitch);
          others = {second_, DType::float32, pitch, 1};
        }
        kernels_.pair_up(
            pairing_,
            {rows.elements<float>() + at, rows.row_step, others.elements<float>(), others.row_step,
             target.data, target.pitch, static_cast<int>(sizes.rows), static_cast<int>(columns),
             static_cast<int>(count), at > 0 || (done > 0 && is_unbroken), adds && !is_partial});
      }
      for (std::int64_t row = 0; is_partial && row < sizes.rows; ++row)
        kernels_.blend(totals.row(row), 1, target.row(row), 1, columns);
    }
  }
}

}  // namespace gemcut::cpu
