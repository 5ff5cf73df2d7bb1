// An agent's settings files, in layers, whatever their format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "base/environment.h"
#include "base/status.h"

namespace perch {

struct SettingsNode {
  // Empty in a list.
  std::string key;
  // Set for a string, a number or a boolean.
  std::optional<std::string> text;
  std::vector<SettingsNode> children;
};

enum class SettingsSyntax { kJson, kJsonWithComments, kToml };

// `text` has no BOM. Errors never quote it, since it may hold a key.
absl::StatusOr<SettingsNode> ParseJsonSettings(absl::string_view text, bool with_comments);
absl::StatusOr<SettingsNode> ParseTomlSettings(absl::string_view text);

// Empty if there is no such file. It never waits, even for a pipe.
absl::StatusOr<std::string> ReadSettingsFile(const std::string& path);

struct AgentSetting {
  // The last key of its path.
  std::string key;
  std::string text;
  // A file, a variable or an argument.
  std::string source;
};

// Nothing if the variable is not set.
std::optional<AgentSetting> VariableSetting(const Environment& environment,
                                            const std::string& name);

// A later layer beats an earlier one, value by value.
class AgentSettings {
 public:
  using Keys = std::vector<std::string>;

  void AddFile(const std::string& path, SettingsSyntax syntax);
  void AddText(const absl::StatusOr<std::string>& text, SettingsSyntax syntax, std::string source);
  void Add(SettingsNode root, std::string source);

  // Names the first source that could not be read, and why. Empty if all could.
  const std::string& problem() const { return problem_; }
  // The same, as "SOURCE: why".
  const std::string& unread() const { return unread_; }

  std::optional<AgentSetting> Find(const Keys& keys) const;
  // Its text, or "".
  std::string Text(const Keys& keys) const;
  // Whether there is anything at `keys`, a table included.
  bool Has(const Keys& keys) const;
  // What each layer has directly under `keys`. A table's text is empty.
  std::vector<AgentSetting> Children(const Keys& keys) const;
  // The values that each layer has at `keys` or at any depth under it.
  std::vector<AgentSetting> Values(const Keys& keys) const;

 private:
  struct Layer {
    SettingsNode root;
    std::string source;
  };

  std::vector<Layer> layers_;
  std::string problem_;
  std::string unread_;
};

}  // namespace perch
