"""Seeded CUDA programs whose kernels mix arithmetic, branches, loops, shared memory and warps."""

import random

HOST = """
#include <cstdio>
#include <vector>
constexpr int kCount = 1000;
%s
int main() {
  std::vector<float> host(kCount);
  for (int i = 0; i < kCount; ++i) host[i] = 1.f / (1.1f + i %% 997 * 0.003f) - 0.3f;
  float *a, *b, *out, **table;
  cudaMalloc(&a, kCount * 4), cudaMalloc(&b, kCount * 4), cudaMalloc(&out, kCount * 16);
  cudaMalloc(&table, 16);
  cudaMemcpy(a, host.data(), kCount * 4, cudaMemcpyDefault);
  for (float& x : host) x = x * x + 0.1f;
  cudaMemcpy(b, host.data(), kCount * 4, cudaMemcpyDefault);
  const float* both[] = {a, b};
  cudaMemcpy(table, both, 16, cudaMemcpyDefault);
  for (auto kernel : {%s}) {
    cudaMemset(out, 0, kCount * 16);
    kernel<<<8, 128>>>(a, b, table, out, 0.37f, kCount);
    std::vector<unsigned> bits(4 * kCount);
    if (cudaMemcpy(bits.data(), out, kCount * 16, cudaMemcpyDefault)) return 1;
    unsigned long hash = 0;
    for (unsigned word : bits) hash = hash * 1000003 + word;
    printf("%%lx\\n", hash);
  }
}
"""


def statement(rng, values):
    x, y, z, w = (rng.choice(values) for _ in range(4))
    new = f"v{len(values)}"
    index = f"(i * {rng.randrange(1, 9)} + {rng.randrange(99)}) % n"
    forms = [
        f"float {new} = {x} * {y};",
        f"float {new} = {x} * {y};",
        f"float {new} = {x} - {y};",
        f"float {new} = {x} + {y};",
        f"float {new} = {x} * {y} - {z} * {w};",
        f"float {new} = {x} - rate * {y};",
        f"float {new} = {rng.choice('ab')}[{index}];",
        f"float {new} = table[i & 1][{index}];",
        f"float {new} = {x}; if ({y} > 0.2f) {new} -= a[{index}] * {z};",
        f"float {new} = {x}; for (int k = 0; k < i % 5; ++k) {new} = {new} * {y} - b[(i + k) % n];",
        f"float {new} = __shfl_xor_sync(~0u, {x}, {rng.randrange(1, 32)});",
        f"__syncthreads(); tile[threadIdx.x] = {x}; __syncthreads();"
        f" float {new} = tile[127 - threadIdx.x];",
        f"float {new} = {y}; if (i < n) out[{rng.randrange(3)} * n + i] = {x};",
    ]
    values.append(new)
    return rng.choice(forms)


def kernel(rng, name):
    values = ["v0", "v1"]
    body = "\n  ".join(statement(rng, values) for _ in range(rng.randrange(4, 16)))
    return f"""
__global__ void {name}(const float* a, const float* b, float** table, float* out,
                       float rate, int n) {{
  __shared__ float tile[128];
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  float v0 = a[i % n], v1 = b[i % n];
  {body}
  if (i < n) out[3 * n + i] = {" + ".join(values[-3:])};
}}"""


def program(seed, kernels):
    rng = random.Random(seed)
    names = [f"Kernel{i}" for i in range(kernels)]
    return HOST % ("".join(kernel(rng, name) for name in names), ", ".join(names))
