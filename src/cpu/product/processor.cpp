#include "cpu/product/processor.h"

#include "gemcut/detail/machine.h"

#ifdef __x86_64__
#include <cpuid.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace gemcut::detail {

ProductUnits product_units() {
  static const ProductUnits units = [] {
    ProductUnits found;
#ifdef __x86_64__
    if (active_isa() != Isa::avx512) return found;
    unsigned eax = 0;
    unsigned ebx = 0;
    unsigned ecx = 0;
    unsigned edx = 0;
    __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx);
    found.has_byte_dots = (ecx >> 11 & 1) != 0;
    found.has_bfloat16_tiles = (edx >> 22 & 1) != 0;
    __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx);
    found.has_bfloat16_dots = (eax >> 5 & 1) != 0;
    found.has_float16_tiles = (eax >> 21 & 1) != 0;
    found.is_amd = __builtin_cpu_is("amd") != 0;
#elif defined(__aarch64__)
    found.has_bfloat16_dots = (getauxval(AT_HWCAP2) >> 14 & 1) != 0;
#endif
    return found;
  }();
  return units;
}

}  // namespace gemcut::detail
