// Along each axis a rule makes a few runs: what lies inside the input, and a border on either side.
// So a block of the output is a few boxes, and each is a strided copy or a fill.

#include <array>
#include <bitset>

#include "cpu/layout/variants.h"
#include "cpu/pointwise/mover.h"
#include "cpu/workers.h"

namespace gemcut::cpu {
namespace {

using enum RemapProblem::Operand;
using Place = Offsets<RemapProblem::kOperands>;

/// Successive coordinates whose sources are evenly spaced.
struct Run {
  std::int64_t count;
  std::int64_t source;  ///< Negative for the constant.
  std::int64_t direction;

  static Run at(const Rule& rule, std::int64_t own, std::int64_t advance, std::int64_t most) {
    const std::int64_t source = rule.source_of(own);
    const bool follows = source >= 0 && (source == own || rule.border == Border::wrap);
    const std::int64_t room = follows ? rule.size - source : -own;
    const std::int64_t outside = rule.border == Border::reflect ? -1 : 0;
    return {room > 0 ? std::min(ceil_div(room, advance), most) : most, source,
            follows ? 1 : outside};
  }
};

class Boxes {
 public:
  Boxes(const RemapProblem& problem, Isa isa) : problem_(problem), isa_(isa) {
    if (problem.item_bytes > problem.width)
      add_axis(problem.item_bytes / problem.width, {problem.width, problem.width});
    for (const auto& [size, step] : std::span(problem.loop.axes, problem.loop.rank))
      add_axis(size, step);
    fills_first_ = rank_ > 1 && sides_[0].rule >= 0 && sides_[0].size * problem.width <= 256 &&
                   problem.rules[sides_[0].rule].border == Border::constant;
  }

  [[nodiscard]] std::int64_t blocks() const { return corners_.count; }

  void write_block(std::int64_t number) const {
    const auto corner = corners_.place_of(number);
    Place start = problem_.origin;
    for (int i = 0; i < RemapProblem::kOperands; ++i) start[i] += corner[i];
    bool is_outside = false;
    for (int i = 0; i < problem_.rule_count; ++i) {
      if (is_in_block_[i]) continue;
      const std::int64_t source = problem_.rules[i].source_of(start[kCoordinates + i]);
      is_outside |= source < 0;
      start[kInput] += source * problem_.rules[i].stride;
    }
    Box box;
    for (int i = 0; i < rank_; ++i)
      box[i] = {sides_[i].size, {sides_[i].step[kOutput], sides_[i].step[kInput]}};
    if (cut_size_ > 0)
      box[rank_ - 1].size = std::min(box[rank_ - 1].size, cut_size_ - corner[kBeforeCut]);
    if (fills_first_) write_box(start, true, box);
    split<RemapProblem::kMaxRules>(rank_, start, is_outside, box);
  }

 private:
  static constexpr int kBeforeCut = RemapProblem::kOperands;
  static constexpr std::int64_t kBlockBytes = 16 << 10;

  struct Side {
    std::int64_t size;
    Place step;
    int rule;  ///< The one whose coordinate it advances, or -1.
  };
  /// Its steps count bytes.
  using Box = std::array<Loop<2>::Axis, kMaxRank + 1>;

  /// A block has the first axes, up to one that it cuts, and only one axis for each rule.
  void add_axis(std::int64_t size, const Place& step) {
    int rule = problem_.rule_count - 1;
    while (rule >= 0 && step[kCoordinates + rule] == 0) --rule;
    const bool is_free = cut_size_ == 0 && (rule < 0 || !is_in_block_[rule]);
    const std::int64_t side = is_free ? std::min(size, room_) : 1;
    Offsets<kBeforeCut + 1> corner_step{};
    if (side > 1) {
      sides_.at(rank_++) = {side, step, rule};
      if (rule >= 0) is_in_block_.set(rule);
      room_ /= side;
      if (side == size) return;
      cut_size_ = size;
      corner_step[kBeforeCut] = side;
    }
    for (int i = 0; i < kBeforeCut; ++i) corner_step[i] = step[i] * side;
    corners_.add(ceil_div(size, side), corner_step);
  }

  /// Cuts the box into runs along each axis below `end` that has a rule.
  template <int RulesLeft>
  void split(int end, const Place& start, bool is_outside, Box& box) const {
    int axis = end - 1;
    while (axis >= 0 && sides_[axis].rule < 0) --axis;
    if constexpr (RulesLeft > 0) {
      if (axis >= 0 && !is_outside) {
        const Side& side = sides_[axis];
        const Rule& rule = problem_.rules[side.rule];
        const std::int64_t advance = side.step[kCoordinates + side.rule];
        const Loop<2>::Axis whole = box[axis];
        for (std::int64_t done = 0; done < whole.size; done += box[axis].size) {
          Place own = start.moved(side.step, done);
          const Run run = Run::at(rule, own[kCoordinates + side.rule], advance, whole.size - done);
          own[kInput] += run.source * rule.stride;
          box[axis] = {run.count, {side.step[kOutput], run.direction * advance * rule.stride}};
          split<RulesLeft - 1>(axis, own, run.source < 0, box);
        }
        box[axis] = whole;
        return;
      }
    }
    if (!is_outside || !fills_first_) write_box(start, is_outside, box);
  }

  void write_box(const Place& start, bool is_outside, const Box& box) const {
    const int shift = std::countr_zero(static_cast<unsigned>(problem_.width));
    Loop<2> loop;
    for (const auto& [size, step] : std::span(box).first(rank_))
      loop.add(size, {step[Sheet::kTo] >> shift, is_outside ? 0 : step[Sheet::kFrom] >> shift});
    Mover mover;
    mover.prepare(loop, problem_.width, isa_);
    mover.move(problem_.output + start[kOutput],
               is_outside ? reinterpret_cast<const std::byte*>(&problem_.constant)
                          : problem_.input + start[kInput]);
  }

  const RemapProblem& problem_;
  Isa isa_;
  std::array<Side, kMaxRank + 1> sides_;
  int rank_ = 0;
  /// With short lines, one fill of the whole block is quicker than its narrow borders.
  bool fills_first_;
  std::bitset<RemapProblem::kMaxRules> is_in_block_;
  std::int64_t room_ = kBlockBytes / problem_.width;
  std::int64_t cut_size_ = 0;  ///< Of the whole axis, if blocks cut their last one.
  Loop<kBeforeCut + 1> corners_;
};

}  // namespace

void remap_boxes(const RemapProblem& problem, const Context& context) {
  constexpr std::int64_t kGrainBytes = 64 << 10;
  const Boxes boxes(problem, isa_for(context));
  const Workers workers = Workers(context).at_most(
      std::min(problem.loop.count * problem.item_bytes / kGrainBytes, boxes.blocks()));
  Dealer dealer(boxes.blocks(), workers);
  workers.run([&](int worker) {
    dealer.drain(worker, [&](std::int64_t number) { boxes.write_block(number); });
  });
}

}  // namespace gemcut::cpu
