#include "cpu/fused/lines.h"

#include "cpu/product/multiplier.h"
#include "cpu/workers.h"
#include "problems/fused.h"

namespace gemcut::cpu {
namespace {

/// Elements that make a thread worth waking.
constexpr std::int64_t kLineGrain = 4096;

class Line {
 public:
  Line(const View& view, Isa isa)
      : first_{static_cast<std::byte*>(view.data()), view.dtype()},
        patch_{view.sizes()[view.rank() - 1], view.strides()[view.rank() - 1], 1, 0},
        stager_(view.dtype(), DType::float32, isa) {}

  /// A kernel may read a vector that begins at the last element.
  [[nodiscard]] std::int64_t room() const { return patch_.length + kWidestLanes; }

  /// A broadcast row is read once.
  void read(std::int64_t offset, float* numbers) {
    if (std::exchange(held_, offset) != offset)
      stager_.read(first_.moved(offset).data, patch_, numbers, patch_.length);
  }
  void write(std::int64_t offset, const float* numbers) const {
    stager_.write(first_.moved(offset).data, patch_, numbers, patch_.length);
  }

 private:
  Matrix first_;
  Patch patch_;
  Stager stager_;
  std::optional<std::int64_t> held_;
};

}  // namespace

void for_each_line(const LineOperands& operands, const Context& context,
                   const std::function<void(const Lines&)>& work) {
  std::array<const View*, kLineOperands> views{};
  std::ranges::copy(operands.outputs, std::ranges::copy(operands.inputs, views.begin()).out);
  const View& leader = *views[0];
  const Loop<kLineOperands> rows = loop_over_rows(views);
  const Workers workers =
      Workers(context).at_most(std::min(leader.element_count() / kLineGrain, rows.count));
  const Isa isa = isa_for(context);
  workers.run([&](int worker) {
    std::array<std::optional<Line>, kLineOperands> lines;
    std::array<float*, kLineOperands> numbers{};
    for (int i = 0; i < kLineOperands; ++i) {
      if (views[i] != nullptr) lines[i].emplace(*views[i], isa);
    }
    const auto room_of = [&](int i) {
      const std::optional<Line>& line = lines[i];
      return line ? line->room() : 0;
    };
    const Scratch scratch(workers.allocator(), [&](Scratch::Cutter& cutter) {
      for (int i = 0; i < kLineOperands; ++i) numbers[i] = cutter.take<float>(room_of(i));
    });
    for (int i = 0; i < kLineOperands; ++i) {
      // Clears what lies beyond a line, since a subnormal number there would be slow.
      if (numbers[i] != nullptr)
        std::fill_n(numbers[i] + room_of(i) - kWidestLanes, kWidestLanes, 0);
    }
    const Lines given{{numbers[0], numbers[1], numbers[2], numbers[3]}, {numbers[4], numbers[5]}};
    const Range own = workers.share(worker, rows.count);
    for (std::int64_t row = own.begin; row < own.end; ++row) {
      const auto at = rows.place_of(row);
      for (int i = 0; i < kLineInputs; ++i) {
        if (std::optional<Line>& line = lines[i]) line->read(at[i], numbers[i]);
      }
      work(given);
      for (int i = kLineInputs; i < kLineOperands; ++i) {
        if (const std::optional<Line>& line = lines[i]) line->write(at[i], numbers[i]);
      }
    }
  });
}

}  // namespace gemcut::cpu
