// Usage: cublas_conformance extents|accepted|refused [SHAPES [NAME_PART]]
//        cublas_conformance edge SYMBOL [device] [ARGUMENT=VALUE|unmapped|device|host ...]
// The first tries every routine of the table on seeded random shapes (see experiment.h), and
// prints a line for each complaint. The second makes one odd call and prints its status.
// There, `device` and `host` stand for zeroed memory of that kind.
#include <cuda.h>

#include <cstdio>
#include <string>

#include "tests/cublas_conformance/cases.h"

namespace cudaguard::blas {
namespace {

using Check = Complaints (*)(const Case&, Random&);

// Returns whether `make` gave enough supported calls.
bool Try(const std::string& name, Check check, int shapes,
         const std::function<Case(bool, Random&)>& make) {
  std::seed_seq seed(name.begin(), name.end());
  Random random(seed);
  int supported = 0;
  for (int attempt = 0; supported < shapes && attempt < 10 * shapes; ++attempt) {
    const Case test = make(attempt % 2 == 1, random);
    std::fprintf(stderr, "trying %s\n", test.text.c_str());
    const Complaints complaints = check(test, random);
    if (!complaints) continue;
    ++supported;
    for (const std::string& complaint : *complaints) {
      std::printf("%s: %s: %s\n", name.c_str(), complaint.c_str(), test.text.c_str());
    }
  }
  if (supported == 0) std::printf("%s: unsupported\n", name.c_str());
  return supported > 0;
}

void TryAll(Check check, int shapes, const std::string& part) {
  int tried = 0;
  const auto attempt = [&](const std::string& name, const auto& make) {
    if (name.find(part) != std::string::npos) tried += Try(name, check, shapes, make);
  };
  for (const Routine& routine : Routines()) {
    for (const Symbol& symbol : routine.symbols) {
      const Signature signature(routine, symbol);
      if (routine.operands[0].pointer == Parameter::none || signature.Has(Parameter::workspace)) {
        continue;
      }
      attempt(symbol.name, [&](bool on_device, Random& random) {
        return RoutineCase(signature, on_device, random);
      });
    }
  }
  for (const std::string& variant : LtVariants()) {
    attempt("cublasLt " + variant, [&](bool, Random& random) { return LtCase(variant, random); });
  }
  std::printf("tried %d\n", tried);
}

void TryEdge(const std::vector<std::string>& words) {
  static std::array<char, 1 << 20> host{};
  std::map<std::string, uint64_t> places = {{"host", reinterpret_cast<uint64_t>(host.data())}};
  CUdeviceptr unmapped = 0, device = 0;
  cuMemAddressReserve(&unmapped, 64 << 20, 0, 0, 0);
  cuMemAlloc(&device, host.size());
  cuMemsetD8(device, 0, host.size());
  places.insert({{"unmapped", unmapped + (32 << 20)}, {"device", device}});

  bool on_device = false;
  std::map<Parameter, int64_t> fixed;
  Addresses overrides;
  for (const std::string& word : std::span(words).subspan(2)) {
    const size_t equals = word.find('=');
    on_device |= word == "device";
    if (equals == std::string::npos) continue;
    const std::string name = word.substr(0, equals), value = word.substr(equals + 1);
    if (places.contains(value)) {
      overrides[name] = places[value];
      continue;
    }
    for (int parameter = 0; parameter < Parameter::kCount; ++parameter) {
      if (name == kParameters[parameter].name) fixed[Parameter(parameter)] = std::stoll(value);
    }
  }
  Random random;
  const Signature signature = Signature::Find(words[1]).value();
  const Case test = RoutineCase(signature, on_device, random, fixed);
  std::printf("status %d\n", RunOnce(test, random, overrides).status);
}

}  // namespace
}  // namespace cudaguard::blas

int main(int argc, char** argv) {
  using namespace cudaguard::blas;
  const std::vector<std::string> words(argv + 1, argv + argc);
  CUcontext context = nullptr;
  if (words.empty() || cuInit(0) != CUDA_SUCCESS ||
      cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS) {
    return 2;
  }
  cuCtxSetCurrent(context);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (words[0] == "edge") {
    TryEdge(words);
    return 0;
  }
  const std::map<std::string, Check> checks = {
      {"extents", CheckExtents}, {"accepted", CheckAccepted}, {"refused", CheckRefused}};
  TryAll(checks.at(words[0]), argc > 2 ? std::stoi(words[1]) : 4, argc > 3 ? words[2] : "");
}
