#include "core/checks.h"
#include "core/variant.h"
#include "gemcut/mask.h"
#include "ops/staging.h"
#include "problems/mask.h"

namespace gemcut {

void isin(const View& elements, const View& members, const View& output, const IsinOptions& options,
          const Context& context) {
  constexpr std::string_view kOp = "isin";
  require(members.dtype() == elements.dtype() && elements.dtype() != DType::boolean, kOp,
          "the elements and the members must be numbers of one dtype");
  require(output.dtype() == DType::boolean && output.sizes() == elements.sizes(), kOp,
          "the output must be boolean, of the elements' sizes");
  check_operands(kOp, {&elements, &members}, {&output});
  require_device(kOp, output.device());
  if (output.element_count() == 0) return;

  const Staged own_elements(elements, Staged::Use::input, context);
  const Staged own_members(members, Staged::Use::input, context);
  const Staged answers(output, Staged::Use::output, context);
  run_variant(MembersProblem{.device = output.device(),
                             .dtype = elements.dtype(),
                             .elements = own_elements.data(),
                             .count = elements.element_count(),
                             .members = own_members.data(),
                             .member_count = members.element_count(),
                             .invert = options.invert,
                             .output = static_cast<std::uint8_t*>(answers.data())},
              context);
  answers.write_back();
}

}  // namespace gemcut
