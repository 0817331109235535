// Reading these takes half of a small file's time, so they are precompiled. Files still include
// what they use, since the linter and some builds go without this.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>
