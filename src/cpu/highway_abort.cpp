// Highway 1.2 declares its assertion handler but, unlike later versions, has no header-only one.

#include <hwy/base.h>

#if HWY_MAJOR == 1 && HWY_MINOR < 3
#include <cstdio>
#include <cstdlib>

void hwy::Abort(const char* file, int line, const char* format, ...) {
  std::fprintf(stderr, "Highway assertion at %s:%d: %s\n", file, line, format);
  std::abort();
}
#endif
