#include "kernels.h"

namespace gemcut::test {

Coverage on_every_kernel(Device device, int threads, const std::function<void(const Context&)>& run,
                         const std::function<void()>& check) {
  std::vector<std::string_view> offered;
  const detail::Overrides built_in{.offered = &offered};
  run({.threads = threads, .overrides = &built_in});
  check();

  Coverage coverage{.offered = {offered.begin(), offered.end()}};
  if (offered.empty()) offered.emplace_back();  // A call with one kernel has no table.
  const auto widest =
      device.kind == Device::Kind::cpu ? detail::active_isa() : detail::Isa::baseline;
  for (const std::string_view variant : std::set(offered.begin(), offered.end())) {
    for (const auto isa : {detail::Isa::baseline, detail::Isa::avx2, detail::Isa::avx512}) {
      if (isa > widest) break;
      SCOPED_TRACE(testing::Message() << variant << " on " << detail::name_of(isa));
      const detail::Overrides kernel{.variant = variant, .max_isa = isa};
      try {
        run({.threads = threads, .overrides = &kernel});
      } catch (const Error& error) {
        if (error.kind() != Error::Kind::unsupported || variant.empty()) throw;
        break;
      }
      if (!variant.empty()) coverage.reached.insert(variant);
      check();
    }
  }
  return coverage;
}

}  // namespace gemcut::test
