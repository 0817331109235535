// The whole public API.
#pragma once

#include "gemcut/context.h"
#include "gemcut/dtype.h"
#include "gemcut/error.h"
#include "gemcut/extrema.h"
#include "gemcut/index.h"
#include "gemcut/random.h"
#include "gemcut/sample.h"
#include "gemcut/select.h"
#include "gemcut/sets.h"
#include "gemcut/sort.h"
#include "gemcut/triangle.h"
#include "gemcut/view.h"
