// Who calls whom in a module, and the redirection of calls to checked twins.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "instrument/ptx/ptx.h"

namespace cudaguard::instrument {

class CallGraph {
 public:
  CallGraph(Module& module, bool relocatable);

  struct Reach {
    std::set<absl::string_view> functions;  // Those that may run, apart from the first.
    bool recursive = false;
  };
  Reach ReachOf(const Function& function) const;

  // Null if it is only declared.
  const Function* Definition(absl::string_view name) const;
  // Whether callers should look for a twin of this function, here or in another part of the link.
  bool HasTwin(absl::string_view name) const;

  bool takes_addresses() const { return takes_addresses_; }  // Of device functions.

  struct Redirected {
    bool passes_frame = false;
    uint32_t unchecked_calls = 0;
  };
  Redirected RedirectCalls(Function& function);

  // The functions through which indirect calls were redirected.
  const std::string& dispatcher_declarations() const { return dispatcher_declarations_; }
  const std::string& dispatchers() const { return dispatchers_; }

 private:
  std::vector<absl::string_view> Targets(const Function& caller, const Statement& call) const;
  absl::string_view Dispatcher(const Signature& signature,
                               const std::vector<absl::string_view>& targets);

  Module& module_;
  const bool relocatable_;
  bool takes_addresses_ = false;
  NameMap<const Function*> functions_;  // The definition, if there is one.
  NameMap<std::set<absl::string_view>> callees_;
  std::map<std::string, std::vector<absl::string_view>> address_taken_by_shape_;
  std::map<std::string, absl::string_view> dispatcher_by_shape_;
  std::string dispatcher_declarations_;
  std::string dispatchers_;
};

}  // namespace cudaguard::instrument
