// Puts a plan of ours in front of one ATen overload, with stock's kernel behind it.
//
// Hooks are never removed, because the dispatcher's table can't be changed safely while other
// threads call through it. Each operator has a switch instead.
//
// Every user has to compile this. To keep that quick, the templates here depend only on a
// signature, and only pass arguments and results on.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <map>
#include <string>
#include <tuple>
#include <typeinfo>
#include <utility>
#include <vector>

#include "job.h"
#include "operator.h"
#include "stock.h"

namespace gemcut::torch_adapter {

/// One operator's plan for an overload at one dispatch key.
struct Hook {
  Operator& owner;
  AnyFunction plan;
  const c10::OperatorHandle* handle;
  const Stock& stock;
  bool is_composite;
  /// For a composite: the operators among its parts that do its work.
  std::vector<std::string> parts;
  /// May be null. It takes the plan's arguments, and says whether the call is worth trying.
  AnyFunction gains = nullptr;

  /// Leaves the results in the job. `call_stock` calls a function of the overload's signature.
  void run(Job& job, c10::function_ref<Verdict()> call_plan,
           c10::function_ref<void(AnyFunction)> call_stock) const;
};

/// `x[indices]` and `x[mask]` share one overload, but belong to different families. So an overload
/// has several routes. A route that no family has hooked leads to an operator that is always off.
struct Routes {
  std::atomic<const Hook*> usual;
  std::atomic<const Hook*> by_mask;
  /// Both tiers have a `sum`. The fast tier's hook may be null, and otherwise is asked first.
  std::atomic<const Hook*> fast;
};

using IndexList = c10::List<std::optional<at::Tensor>>;

bool holds_mask(const IndexList& list);
bool holds_mask(const auto& /*other*/) { return false; }

template <class Plan>
struct Leading;

/// Calls a plan with as many of the arguments as it takes.
template <class... Inputs>
struct Leading<Verdict(Job&, Inputs...)> {
  // NOLINTNEXTLINE(performance-unnecessary-value-param): the plan decides.
  static Verdict call(Verdict (*plan)(Job&, Inputs...), Job& job, Inputs... inputs,
                      const auto&...) {
    return plan(job, inputs...);
  }

  using Gains = bool(Inputs...);

  // NOLINTNEXTLINE(performance-unnecessary-value-param): as above.
  static bool ask(AnyFunction gains, Inputs... inputs, const auto&...) {
    return reinterpret_cast<Gains*>(gains)(inputs...);
  }
};

template <class Schema, class Plan>
class Kernel;

template <class Result, class... Arguments, class Plan>
class Kernel<Result(Arguments...), Plan> final : public c10::OperatorKernel {
 public:
  explicit Kernel(const Routes& routes) : routes_(routes) {}

  static c10::KernelFunction make(const Routes& routes) {
    return c10::KernelFunction::makeFromUnboxedFunctor<false, Kernel>(
        std::make_unique<Kernel>(routes));
  }

  static const char* mangled_arguments() {
    return typeid(at::GemcutArguments<Arguments...>).name();
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): the schema decides.
  [[gnu::flatten]] Result operator()(c10::DispatchKeySet keys, Arguments... arguments) {
    if (const Hook* const fast = routes_.fast; fast != nullptr &&
                                               fast->owner.is_on.load(std::memory_order_relaxed) &&
                                               Leading<Plan>::ask(fast->gains, arguments...)) {
      return run(*fast, false, keys, arguments...);
    }
    const Hook& hook = *((holds_mask(arguments) || ...) ? routes_.by_mask : routes_.usual);
    const bool is_left =
        hook.gains != nullptr && !(hook.owner.is_on.load(std::memory_order_relaxed) &&
                                   Leading<Plan>::ask(hook.gains, arguments...));
    if (const AnyFunction stock = hook.stock.function(); is_left && stock != nullptr) {
      return reinterpret_cast<Result (*)(Arguments...)>(stock)(arguments...);
    }
    return run(hook, is_left, keys, arguments...);
  }

 private:
  static constexpr bool kHasTargets = (std::is_same_v<Arguments, at::Tensor&> || ...);

  // NOLINTNEXTLINE(performance-unnecessary-value-param): as above.
  [[gnu::noinline]] static Result run(const Hook& hook, bool is_left, c10::DispatchKeySet keys,
                                      Arguments... arguments) {
    const auto box = [&] {
      c10::Stack stack(sizeof...(Arguments));
      c10::IValue* next = stack.data();
      ((*next++ = c10::IValue(arguments)), ...);
      return stack;
    };
    Job job(hook, keys, box);
    job.is_left_ = is_left;
    job.is_in_place_ =
        std::is_same_v<std::tuple_element_t<0, std::tuple<Arguments...>>, at::Tensor&>;
    if constexpr (kHasTargets) (note<Arguments>(job, arguments), ...);
    hook.run(
        job,
        [&] { return Leading<Plan>::call(reinterpret_cast<Plan*>(hook.plan), job, arguments...); },
        [&](AnyFunction stock) {
          const auto typed = reinterpret_cast<Result (*)(Arguments...)>(stock);
          if constexpr (kHasTargets) {
            typed(arguments...);
          } else {
            keep(job, typed(arguments...));
          }
        });
    if constexpr (std::is_same_v<Result, at::Tensor> || std::is_same_v<Result, at::Tensor&>) {
      return result(job, 0);
    } else if constexpr (!std::is_void_v<Result>) {
      return [&]<std::size_t... Numbers>(std::index_sequence<Numbers...>) {
        return Result(result(job, Numbers)...);
      }(std::make_index_sequence<std::tuple_size_v<Result>>());
    }
  }

  template <class Argument>
  static void note(Job& job, std::remove_reference_t<Argument>& argument) {
    using Bare = std::remove_cvref_t<Argument>;
    if constexpr (std::is_same_v<Argument, at::Tensor&>) {
      job.targets_.push_back(&argument);
    } else if constexpr (std::is_same_v<Bare, at::Tensor>) {
      if (argument.defined()) job.inputs_.push_back(&argument);
    } else if constexpr (std::is_same_v<Bare, std::optional<at::Tensor>>) {
      if (argument) note<const at::Tensor&>(job, *argument);
    } else if constexpr (std::is_same_v<Bare, IndexList>) {
      for (auto each = argument.begin(); each != argument.end(); ++each) {
        const c10::IValue& value = (*each).get();
        if (value.isTensor()) note<const at::Tensor&>(job, value.toTensor());
      }
    } else if constexpr (std::is_same_v<Bare, at::TensorList> ||
                         std::is_same_v<Bare, at::ITensorListRef>) {
      for (const at::Tensor& each : argument) note<const at::Tensor&>(job, each);
    }
  }

  static void keep(Job& job, at::Tensor&& result) { job.give(std::move(result)); }
  template <class... Tensors>
  static void keep(Job& job, std::tuple<Tensors...>&& results) {
    std::apply([&](Tensors&... each) { (job.give(std::move(each)), ...); }, results);
  }

  static decltype(auto) result(Job& job, std::size_t number) {
    if constexpr (kHasTargets) {
      return *job.targets_[number];
    } else {
      return std::move(job.results_[number]);
    }
  }

  const Routes& routes_;
};

/// The plans for a family's overloads. The operator table says which operator each belongs to.
class Bindings {
 public:
  /// Hooks the CPU and CUDA keys. The plan gets as many of the overloads' first arguments as it
  /// takes.
  template <class... Overloads, class Plan>
  void on_devices(Plan* plan) {
    (add<Overloads>(plan, Kind::on_devices, {}), ...);
  }

  /// Like `on_devices`, for an operator that stock often runs just as fast. A call for which
  /// `gains` is false goes straight to stock, and is not counted.
  template <class... Overloads, class Plan>
  void where_it_gains(typename Leading<Plan>::Gains* gains, Plan* plan) {
    (add<Overloads>(plan, Kind::on_devices, {}, reinterpret_cast<AnyFunction>(gains)), ...);
  }

  /// Like `where_it_gains`, but only the CPU key is hooked. `gains` may be null.
  template <class... Overloads, class Plan>
  void on_cpu(typename Leading<Plan>::Gains* gains, Plan* plan) {
    (add<Overloads>(plan, Kind::on_cpu, {}, reinterpret_cast<AnyFunction>(gains)), ...);
  }

  /// Like `where_it_gains`, for an overload that an exact operator also hooks, with a plan of the
  /// same signature. The exact operator gets the calls for which `gains` is false.
  template <class... Overloads, class Plan>
  void ahead_of_exact(typename Leading<Plan>::Gains* gains, Plan* plan) {
    (add<Overloads>(plan, Kind::ahead_of_exact, {}, reinterpret_cast<AnyFunction>(gains)), ...);
  }

  /// Like `on_devices`, for the calls whose list of indices holds a mask. The plan has the same
  /// signature as the one for the other calls.
  template <class... Overloads, class Plan>
  void for_masks(Plan* plan) {
    (add<Overloads>(plan, Kind::for_masks, {}), ...);
  }

  /// A composite's plan is a short cut for plain tensors. If it declines with `layout`, stock
  /// decomposes the operator, so autograd and subclasses see the same operators as without gemcut.
  template <class... Overloads, class Plan>
  void as_composite(Plan* plan, std::initializer_list<const char*> parts,
                    typename Leading<Plan>::Gains* gains = nullptr) {
    (add<Overloads>(plan, Kind::composite, parts, reinterpret_cast<AnyFunction>(gains)), ...);
  }

  /// Registers the hooks of an overload such as "sort.stable".
  void hook(const std::string& overload, Operator& owner) const;

 private:
  enum class Kind : std::uint8_t { on_devices, on_cpu, for_masks, ahead_of_exact, composite };

  struct Binding {
    c10::KernelFunction (*make_kernel)(const Routes&);
    AnyFunction plan;
    const char* mangled_arguments;
    Kind kind;
    AnyFunction gains;
  };

  template <class Overload, class Plan>
  void add(Plan* plan, Kind kind, std::initializer_list<const char*> parts,
           AnyFunction gains = nullptr) {
    using Own = Kernel<typename Overload::schema, Plan>;
    add(Overload::name, Overload::overload_name,
        {Own::make, reinterpret_cast<AnyFunction>(plan), Own::mangled_arguments(), kind, gains},
        parts);
  }

  void add(const char* name, const char* overload, const Binding& binding,
           std::initializer_list<const char*> parts);

  std::map<std::string, std::pair<Binding, std::vector<std::string>>> bindings_;
};

/// The plan of a composite that stock always takes apart.
inline Verdict take_apart(Job& /*job*/) { return Verdict::layout; }

namespace ops = at::_ops;

}  // namespace gemcut::torch_adapter

/// Begins the function in which a family adds its plans. Python finds it by the family's name.
#define GEMCUT_BIND(family, bindings) \
  extern "C" GEMCUT_API void gemcut_bind_##family(gemcut::torch_adapter::Bindings&(bindings))
