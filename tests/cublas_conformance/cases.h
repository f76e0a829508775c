// Random valid calls.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "blas/call.h"
#include "tests/cublas_conformance/experiment.h"

namespace cudaguard::blas {

// `fixed` replaces random arguments once the leading dimensions are chosen.
Case RoutineCase(const Signature& signature, bool scalars_on_device, Random& random,
                 const std::map<Parameter, int64_t>& fixed = {});

// The features of cuBLASLt, each of which is tried on its own.
std::vector<std::string> LtVariants();
Case LtCase(const std::string& variant, Random& random);

}  // namespace cudaguard::blas
