#include "cpu/pointwise/stager.h"

#include <array>

#include "cpu/pointwise/mover.h"

namespace gemcut::cpu {

Stager::Stager(DType stored, DType lanes, Isa isa)
    : inward_(MapKernels::of(isa).converting(stored, lanes)),
      outward_(MapKernels::of(isa).converting(lanes, stored)),
      width_(size_of(stored)),
      lane_width_(size_of(lanes)),
      isa_(isa) {}

void Stager::move(bool reads, void* array, Patch patch, void* buffer, std::int64_t pitch) const {
  if (patch.length == 1) patch.step = 1;
  if (pitch == patch.length && patch.line_step == patch.length * patch.step)
    patch = {patch.length * patch.lines, patch.step, 1, 0};
  if (inward_ == nullptr) return rearrange(reads, array, patch, buffer, pitch);
  auto* const stored = static_cast<std::byte*>(array);
  auto* const lanes = static_cast<std::byte*>(buffer);
  if (patch.step == 1) return convert(reads, stored, patch, lanes, pitch);

  // Elements move at their own width, through parts that stay in the L1 cache.
  constexpr std::int64_t kLeastLines = 32;
  alignas(64) std::array<std::byte, 8 << 10> between;
  const std::int64_t room = std::ssize(between) / width_;
  const std::int64_t most_length =
      std::min(patch.length, room / std::min(patch.lines, kLeastLines));
  const std::int64_t most_lines = room / most_length;
  for (std::int64_t column = 0; column < patch.length; column += most_length) {
    for (std::int64_t line = 0; line < patch.lines; line += most_lines) {
      const Patch part{std::min(most_length, patch.length - column), patch.step,
                       std::min(most_lines, patch.lines - line), patch.line_step};
      std::byte* const own = stored + (column * patch.step + line * patch.line_step) * width_;
      if (reads) rearrange(reads, own, part, between.data(), part.length);
      convert(reads, between.data(), {part.length, 1, part.lines, part.length},
              lanes + (line * pitch + column) * lane_width_, pitch);
      if (!reads) rearrange(reads, own, part, between.data(), part.length);
    }
  }
}

void Stager::rearrange(bool reads, void* array, const Patch& patch, void* buffer,
                       std::int64_t pitch) const {
  Sheet sheet{patch.length, {1, patch.step}, patch.lines, {pitch, patch.line_step}};
  if (reads) return kernel_for(sheet, width_, isa_)(sheet, buffer, array);
  sheet = {patch.length, {patch.step, 1}, patch.lines, {patch.line_step, pitch}};
  if (patch.step != 1 && patch.line_step == 1)
    sheet = {sheet.lines, sheet.across, sheet.length, sheet.along};
  kernel_for(sheet, width_, isa_)(sheet, array, buffer);
}

void Stager::convert(bool reads, std::byte* array, const Patch& patch, std::byte* buffer,
                     std::int64_t pitch) const {
  for (std::int64_t line = 0; line < patch.lines; ++line) {
    std::byte* const stored = array + line * patch.line_step * width_;
    std::byte* const lanes = buffer + line * pitch * lane_width_;
    reads ? inward_(stored, lanes, patch.length) : outward_(lanes, stored, patch.length);
  }
}

}  // namespace gemcut::cpu
