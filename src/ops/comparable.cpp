#include "ops/comparable.h"

#include "cpu/copy_rows.h"
#include "cuda/memory.h"

namespace gemcut {

Comparable::Copy::Copy(const View& input, const Context& context)
    : allocator(input.device(), context), view(input) {
  Dims strides = input.strides();
  Loop<1> loop;
  for (const int dim : MemoryOrder(input)) {
    if (strides[dim] == 0) continue;
    strides[dim] = loop.count;
    loop.add(input.sizes()[dim], {input.strides()[dim]});
  }
  std::uint8_t* truths = nullptr;
  scratch.emplace(allocator,
                  [&](Scratch::Cutter& cutter) { truths = cutter.take<std::uint8_t>(loop.count); });
  view = {truths, DType::boolean, input.sizes(), strides, input.device()};
  const auto* const bytes = static_cast<const std::uint8_t*>(input.data());
  if constexpr (kHasCuda) {
    if (input.device().kind == Device::Kind::cuda) {
      cuda::pack_truths(bytes, loop, truths, input.device().index, context);
      return;
    }
  }
  cpu::pack_truths(bytes, loop, truths, cpu::Workers(context));
}

}  // namespace gemcut
