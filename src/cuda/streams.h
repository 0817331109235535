// Waiting for a stream. Plain C++, so that other layers can include it.
#pragma once

namespace gemcut::cuda {

bool can_wait_for(int device, void* stream);
void wait_for(int device, void* stream);

}  // namespace gemcut::cuda
