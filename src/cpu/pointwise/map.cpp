// The map skeleton. An operation sees only contiguous arrays of one dtype, its "lanes". Each block
// of an input is moved and converted to that form in the cache, unless it has that form already or
// is still there from the last block. So layouts, dtypes and operations are each compiled once, and
// not for every combination.

#include "cpu/pointwise/map.h"

#include <array>

#include "core/variant.h"
#include "cpu/buffer.h"
#include "cpu/pointwise/blocks.h"
#include "cpu/pointwise/mover.h"

namespace gemcut::cpu {
namespace {

using enum MapProblem::Operand;

/// An operand, and how to move and convert it to or from a contiguous block.
struct Stage {
  std::byte* data;
  int width;
  Convert convert;
  bool is_contiguous;
  Mover mover;
  std::int64_t held;  ///< Where the block that an input's buffer holds starts.

  void prepare(const Loop<3>& loop, const Sides& sides, int operand, Isa isa) {
    Loop<2> own;
    for (int axis = 0; axis < loop.rank; ++axis) {
      const std::int64_t step = loop.axes[axis].step[operand];
      own.add(sides[axis],
              operand == kOutput ? Offsets<2>{step, own.count} : Offsets<2>{own.count, step});
    }
    is_contiguous = own.count == 1 || (own.rank == 1 && own.axes[0].step == Offsets<2>{1, 1});
    if (!is_contiguous) mover.prepare(own, width, isa);
    held = INT64_MIN;
  }
};

// NOLINTNEXTLINE(*.Padding): its buffer is aligned, and there is one to a worker.
class Mapper {
 public:
  Mapper(const MapProblem& problem, const MapFunction& function, Isa isa, const Workers& workers,
         std::int64_t most_count, int widest)
      : problem_(problem),
        function_(function),
        isa_(isa),
        pitch_(round_up(most_count * widest, 64) + 64),
        buffers_(workers, 4 * pitch_) {
    const MapKernels& kernels = MapKernels::of(isa);
    const Operation operation = problem.operation;
    const bool converts = !problem.only_moves();
    const DType result = is_predicate(operation) ? DType::uint8 : problem.lanes;
    const bool is_truth = is_predicate(operation) && problem.output_dtype == DType::boolean;
    stages_[kOutput].data = static_cast<std::byte*>(problem.output);
    stages_[kOutput].width = size_of(problem.output_dtype);
    stages_[kOutput].convert =
        converts && !is_truth ? kernels.converting(result, problem.output_dtype) : nullptr;
    for (int i = 0; i < function_.input_count; ++i) {
      const MapProblem::Input& input = problem.inputs[i];
      Stage& stage = stages_[kFirst + i];
      stage.data = static_cast<std::byte*>(const_cast<void*>(input.data));
      stage.width = size_of(input.dtype);
      stage.convert = converts && input.data != nullptr
                          ? kernels.converting(input.dtype, problem.lanes)
                          : nullptr;
      if (input.data != nullptr) continue;
      with_width(stage.width, [&]<class Bits>(Bits) {
        std::fill_n(reinterpret_cast<Bits*>(buffer(kFirst + i)), most_count,
                    static_cast<Bits>(input.bits));
      });
    }
  }

  void prepare(const Sides& sides) {
    count_ = 1;
    for (int axis = 0; axis < problem_.loop.rank; ++axis) count_ *= sides[axis];
    for (int operand = 0; operand <= function_.input_count; ++operand) {
      if (stages_[operand].data != nullptr)
        stages_[operand].prepare(problem_.loop, sides, operand, isa_);
    }
  }

  void map(const Offsets<3>& start) {
    const Stage& output = stages_[kOutput];
    std::byte* const place = output.data + start[kOutput] * output.width;
    // Whichever step comes last writes there.
    std::byte* const last = output.is_contiguous ? place : buffer(kSpare);
    const bool ends_with_input =
        function_.compute == nullptr && output.convert == nullptr && output.is_contiguous;
    const std::byte* results = lanes_of(kFirst, start[kFirst], ends_with_input ? place : nullptr);
    if (function_.compute != nullptr) {
      std::byte* const own = output.convert != nullptr ? buffer(kOutput) : last;
      function_.compute(
          results, function_.input_count > 1 ? lanes_of(kSecond, start[kSecond], nullptr) : nullptr,
          function_.third, own, count_);
      results = own;
    }
    if (output.convert != nullptr) output.convert(std::exchange(results, last), last, count_);
    if (!output.is_contiguous) return output.mover.move(place, results);
    if (results != place) std::memcpy(place, results, count_ * output.width);
  }

 private:
  static constexpr int kSpare = 3;

  [[nodiscard]] std::byte* buffer(int number) const { return buffers_.data() + number * pitch_; }

  const std::byte* lanes_of(int operand, std::int64_t start, std::byte* wanted) {
    Stage& stage = stages_[operand];
    std::byte* const lanes = wanted != nullptr ? wanted : buffer(operand);
    if (stage.data == nullptr) return lanes;
    const std::byte* own = stage.data + start * stage.width;
    if (stage.is_contiguous && stage.convert == nullptr) return own;
    if (wanted == nullptr && std::exchange(stage.held, start) == start) return lanes;
    if (!stage.is_contiguous) {
      std::byte* const moved = stage.convert != nullptr ? buffer(kSpare) : lanes;
      stage.mover.move(moved, std::exchange(own, moved));
    }
    if (stage.convert != nullptr) stage.convert(own, lanes, count_);
    return lanes;
  }

  const MapProblem& problem_;
  MapFunction function_;
  Isa isa_;
  std::int64_t pitch_;
  Buffer<std::byte> buffers_;
  std::array<Stage, 3> stages_;
  std::int64_t count_ = 0;
};

/// Calls `start()` once for each worker, and gives each block to what that returns.
template <class Start>
void for_each_block(const Blocks& blocks, const Workers& workers, const Start& start) {
  const auto work = [&](const auto& for_each_number) {
    auto worker = start();
    Sides sides;
    bool has_new_sides = true;
    for_each_number([&](std::int64_t number) {
      const Offsets<3> corner = blocks.visit(number, sides, has_new_sides);
      if (std::exchange(has_new_sides, false)) worker.prepare(sides);
      worker.map(corner);
    });
  };
  if (blocks.size() == 1) return work([](const auto& visit) { visit(0); });
  Dealer dealer(blocks.size(), workers);
  workers.run([&](int worker) { work([&](const auto& visit) { dealer.drain(worker, visit); }); });
}

/// Some 4 us of work.
constexpr std::int64_t kGrainBytes = 64 << 10;

Workers workers_for(const Loop<3>& loop, int width, const Context& context) {
  // Without long runs, a narrow element costs as much as a wider one.
  const auto& [size, step] = loop.axes[0];
  const bool has_runs = size >= 16 && std::abs(step[kFirst]) <= 1 && std::abs(step[kSecond]) <= 1;
  return Workers(context).at_most(loop.count * (has_runs ? width : std::max(width, 4)) /
                                  kGrainBytes);
}

MapFunction function_for(const MapProblem& problem, const MapKernels& kernels) {
  const Operation operation = problem.operation;
  if (operation == Operation::copy) return {};
  const MapProblem::Input& second = problem.inputs[1];
  const bool divides_by_number =
      (operation == Operation::remainder || operation == Operation::floor_divide) &&
      second.data == nullptr &&
      ((problem.lanes == DType::int32 && static_cast<std::int32_t>(second.bits) > 0) ||
       (problem.lanes == DType::int64 && static_cast<std::int64_t>(second.bits) > 0));
  if (divides_by_number) return {kernels.dividing(operation, problem.lanes), 1, second.bits};
  const bool has_two_inputs = operation < Operation::negate || operation == Operation::clamp;
  return {kernels.computing(operation, problem.lanes), has_two_inputs ? 2 : 1, problem.greatest};
}

void map_through_buffers(const MapProblem& problem, const Context& context) {
  map_with(problem, function_for(problem, MapKernels::of(isa_for(context))), context);
}

/// Copies straight from the input to the output, with no buffer between them.
struct DirectMover {
  const MapProblem& problem;
  Isa isa;
  int width;
  Mover mover;

  DirectMover(const MapProblem& given, Isa given_isa)
      : problem(given), isa(given_isa), width(size_of(given.output_dtype)) {}

  void prepare(const Sides& sides) {
    Loop<2> own;
    for (int axis = 0; axis < problem.loop.rank; ++axis)
      own.add(sides[axis],
              {problem.loop.axes[axis].step[kOutput], problem.loop.axes[axis].step[kFirst]});
    mover.prepare(own, width, isa);
  }

  void map(const Offsets<3>& start) const {
    mover.move(static_cast<std::byte*>(problem.output) + start[kOutput] * width,
               static_cast<const std::byte*>(problem.inputs[0].data) + start[kFirst] * width);
  }
};

void move_directly(const MapProblem& problem, const Context& context) {
  const int width = size_of(problem.output_dtype);
  const Workers workers = workers_for(problem.loop, width, context);
  const Isa isa = isa_for(context);
  for_each_block(Blocks(problem.loop, kGrainBytes / 2 / width, 64), workers,
                 [&] { return DirectMover(problem, isa); });
}

/// A large transposition would have many runs open on both sides, which evict each other.
bool suits_direct(const MapProblem& problem) {
  const Loop<3>& loop = problem.loop;
  const int axis = crosswise_axis(loop, kFirst);
  return axis == 0 || loop.count <= 4096 || std::min(loop.axes[0].size, loop.axes[axis].size) <= 8;
}

constexpr auto kVariants = std::to_array<Variant<MapProblem>>({
    {.name = "direct",
     .supports = [](const MapProblem& problem) { return problem.only_moves(); },
     .suits = suits_direct,
     .run = move_directly},
    {.name = "buffers", .run = map_through_buffers},
});

}  // namespace

void map_with(const MapProblem& problem, const MapFunction& function, const Context& context) {
  const Loop<3>& loop = problem.loop;
  int widest = std::max(size_of(problem.output_dtype), size_of(problem.inputs[0].dtype));
  if (!problem.only_moves())
    widest = std::max({widest, size_of(problem.inputs[1].dtype), size_of(problem.lanes)});
  const bool is_crosswise = crosswise_axis(loop, kFirst) + crosswise_axis(loop, kSecond) > 0;
  // Memory is idle while a block is moved within the cache. Prefetches can bridge that time only
  // for a small block.
  const std::int64_t budget = (is_crosswise ? 32 << 10 : 4 << 10) / widest;
  // A transposed input that the L2 cache holds needs no runs longer than a cache line. That leaves
  // the other operands long ones, which may then need no moving.
  const Blocks blocks(loop, budget,
                      loop.count * widest <= 2 << 20 ? std::max(64 / widest, 16) : 128);
  const Workers workers = workers_for(loop, function.cost * widest, context);
  const Isa isa = isa_for(context);
  for_each_block(blocks, workers, [&] {
    return Mapper(problem, function, isa, workers, std::min(budget, loop.count), widest);
  });
}

template <>
Variants<MapProblem> variants() {
  return kVariants;
}

}  // namespace gemcut::cpu
