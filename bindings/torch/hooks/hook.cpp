#include "hook.h"

#include <algorithm>

#include "loans.h"
#include "watch.h"

namespace gemcut::torch_adapter {
namespace {

/// PyTorch warns of an override once per process. We drop the warnings about our own overrides,
/// under `WarnAlways`, so the user still gets that one warning for theirs.
class OverrideWarningFilter : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("Overriding a previously registered kernel") == std::string::npos) {
      next_->process(warning);
    }
  }

 private:
  c10::WarningHandler* next_ = c10::WarningUtils::get_warning_handler();
};

/// `torch::Library` takes no kernel that has state, so each hook would need code of its own.
void register_kernel(const c10::OperatorHandle& handle, c10::DispatchKey key,
                     c10::KernelFunction kernel) {
  OverrideWarningFilter filter;
  const c10::WarningUtils::WarningHandlerGuard filtering(&filter);
  const c10::WarningUtils::WarnAlways always;
  // Never freed, since that would remove the hook.
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;
  registrations->push_back(
      c10::Dispatcher::singleton().registerImpl(handle.operator_name(), key, std::move(kernel),
                                                std::nullopt, nullptr, "registered by gemcut"));
}

}  // namespace

bool holds_mask(const IndexList& list) {
  // NOLINTNEXTLINE(modernize-loop-convert): that would copy each tensor.
  for (auto each = list.begin(); each != list.end(); ++each) {
    const c10::IValue& value = (*each).get();
    if (value.isTensor() && value.toTensor().scalar_type() == at::kBool) return true;
  }
  return false;
}

void Hook::run(Job& job, c10::function_ref<Verdict()> call_plan,
               c10::function_ref<void(AnyFunction)> call_stock) const {
  ThreadState& thread = this_thread;
  const Caller caller = thread.caller;
  const bool is_part =
      thread.composite != nullptr && std::ranges::count(thread.composite->parts, owner.name) > 0;
  Operator& counted = is_part ? thread.composite->owner : owner;
  const bool is_tried =
      !job.is_left_ && counted.is_on.load(std::memory_order_relaxed) &&
      (caller == Caller::program || (caller == Caller::stock && counted.serves_stock));
  Verdict verdict = Verdict::layout;
  if (is_tried) {
    job.owner_ = &counted;
    job.is_for_stock_ = caller == Caller::stock;
    const Scoped inside(thread.caller, Caller::gemcut);
    verdict = call_plan();
    if (verdict == Verdict::ours) return;
  }

  const auto fall_back = [&] {
    if (stock.function() == nullptr) {
      c10::Stack stack = job.box_();
      if (stock.call_boxed(job.keys_, stack)) {
        for (c10::IValue& result : stack) job.give(std::move(result).toTensor());
        return;
      }
    }
    call_stock(stock.function());
  };
  if (is_composite && verdict == Verdict::layout) {
    const Scoped in_progress(thread.composite, this);
    return fall_back();
  }
  const Scoped inside(thread.caller, std::max(caller, Caller::stock));
  if (!is_tried || caller != Caller::program || thread.is_repeating) return fall_back();
  counted.count(verdict);
  if (!is_watched()) return fall_back();
  watch_stock({counted, verdict, job.ties, *handle, job.keys_, job.box_()}, fall_back);
}

void Bindings::add(const char* name, const char* overload, const Binding& binding,
                   std::initializer_list<const char*> parts) {
  const std::string bare = name + std::string_view("aten::").size();
  bindings_[*overload != '\0' ? bare + "." + overload : bare] = {binding,
                                                                 {parts.begin(), parts.end()}};
}

void Bindings::hook(const std::string& overload, Operator& owner) const {
  TORCH_CHECK(bindings_.contains(overload), "the adapter has no plan for ", overload);
  const auto& [binding, parts] = bindings_.at(overload);
  const std::size_t dot = overload.find('.');
  const c10::OperatorHandle handle = c10::Dispatcher::singleton().findSchemaOrThrow(
      ("aten::" + overload.substr(0, dot)).c_str(),
      dot == std::string::npos ? "" : &overload[dot + 1]);
  const bool is_composite = binding.kind == Kind::composite;
  const auto hook_at = [&](c10::DispatchKey key, c10::DispatchKey stocks_key) {
    // None of this is ever freed, since operators may run while the process exits.
    static auto* const nobody = new Operator{};
    static auto* const hooked = new std::map<std::pair<std::string, c10::DispatchKey>, Routes>;
    Routes& routes = (*hooked)[{overload, key}];
    if (routes.usual == nullptr) {
      const auto* const kept = new c10::OperatorHandle(handle);
      routes.usual = routes.by_mask =
          new Hook{*nobody, nullptr, kept, *new Stock(*kept, stocks_key, binding.mangled_arguments),
                   is_composite};
      register_kernel(*kept, key, binding.make_kernel(routes));
    }
    std::atomic<const Hook*>& exact =
        binding.kind == Kind::for_masks ? routes.by_mask : routes.usual;
    (binding.kind == Kind::ahead_of_exact ? routes.fast : exact) =
        new Hook{owner,        binding.plan, exact.load()->handle, exact.load()->stock,
                 is_composite, parts,        binding.gains};
  };
  using enum c10::DispatchKey;
  if (!is_composite) {
    hook_at(CPU, CPU);
    if (binding.kind != Kind::on_cpu && torch_has_cuda() &&
        handle.hasComputedKernelForDispatchKey(CUDA))
      hook_at(CUDA, CUDA);
  } else if (handle.hasKernelForDispatchKey(CompositeImplicitAutograd) &&
             !handle.hasKernelForDispatchKey(CPU)) {
    // The composite kernel can be reached only as the CPU's. If the CPU has another, leave it be.
    hook_at(CompositeImplicitAutograd, CPU);
  }
}

}  // namespace gemcut::torch_adapter
