// The rows of base/options.inc as command-line flags.
#pragma once

#include <string>
#include <vector>

#include "base/options.h"
#include "base/settings_list.h"
#include "cli/command.h"

namespace cudaguard {

// Checked settings, of which the last for a key wins. The methods throw InputError.
class Settings {
 public:
  void Set(const std::string& key, const std::string& value);

  // Puts those in CUDAGUARD_OPTIONS beneath the ones set so far.
  void InheritEnvironment();

  bool Has(const std::string& key) const;
  const Options& options() const { return options_; }

  // A value for CUDAGUARD_OPTIONS that means the same in any working folder.
  std::string ForChildren() const;

 private:
  std::vector<Setting> list_;
  Options options_ = DefaultOptions();
};

// A flag for each option, or for those in `keys`. `settings` must outlive them.
std::vector<Flag> OptionFlags(Settings& settings, const std::vector<std::string>& keys = {});

// The pattern that expands to `path` itself.
std::string LiteralPattern(const std::string& path);

}  // namespace cudaguard
