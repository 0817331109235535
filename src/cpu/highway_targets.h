// Include before Highway: limits it to the targets that we dispatch to.
#pragma once

#include <memory>

#define HWY_COMPILE_ALL_ATTAINABLE
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128))

/// The address of `name` as compiled for `isa`. Highway's own dispatch would need its library.
#ifdef __x86_64__
#define GEMCUT_FOR_ISA(isa, name)                    \
  ((isa) == gemcut::cpu::Isa::avx512 ? &N_AVX3::name \
   : (isa) == gemcut::cpu::Isa::avx2 ? &N_AVX2::name \
                                     : &HWY_STATIC_DISPATCH(name))
#else
#define GEMCUT_FOR_ISA(isa, name) \
  (static_cast<void>(isa), std::addressof(HWY_STATIC_DISPATCH(name)))
#endif
