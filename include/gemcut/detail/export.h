// Internal, like everything under detail/: any release may change it.
#pragma once

#define GEMCUT_API __attribute__((visibility("default")))
