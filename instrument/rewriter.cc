#include "instrument/rewriter.h"

#include "instrument/bounds/bounds_pass.h"
#include "instrument/ptx/inliner.h"
#include "instrument/ptx/old_ptx.h"
#include "instrument/ptx/parser.h"
#include "instrument/ptx/printer.h"

namespace cudaguard::instrument {
namespace {

Module Prepared(absl::string_view ptx, const RewriteOptions& options) {
  Module module = Modernised(Parse(ptx));
  if (module.debug) InlineSmallFunctions(module);
  for (auto& item : module.items) {
    Function* kernel = std::get_if<Function>(&item);
    if (kernel == nullptr || !kernel->is_kernel || !options.parameter_base) continue;
    kernel->parameter_base = options.parameter_base(std::string(kernel->name));
  }
  return module;
}

}  // namespace

RewrittenModule Rewrite(absl::string_view ptx, const RewriteOptions& options) {
  try {
    RewrittenModule result;
    Module module = Prepared(ptx, options);
    module = AddBoundsChecks(std::move(module), options, result);
    result.ptx = Print(module);
    return result;
  } catch (const Unsupported& unsupported) {
    return {.error = unsupported.what()};
  }
}

}  // namespace cudaguard::instrument
