// Checks the memory that a texture is made over. Its fetches are clamped to the declared range, so
// they can leave the allocation only if that range does.
#pragma once

#include <cuda.h>

namespace cudaguard {

// Reports a bad range. Returns false if the texture must not be made.
bool CheckTexture(const char* api, const CUDA_RESOURCE_DESC& resource);

}  // namespace cudaguard
