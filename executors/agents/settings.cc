#include "executors/agents/settings.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "base/files.h"
#include "base/text.h"
#include "base/unix_user.h"

namespace perch {
namespace {

constexpr size_t kMaxSettingsBytes = 4 << 20;

const SettingsNode* NodeAt(const SettingsNode& root, const AgentSettings::Keys& keys) {
  const SettingsNode* node = &root;
  for (const std::string& key : keys) {
    const auto child = std::ranges::find(node->children, key, &SettingsNode::key);
    if (child == node->children.end()) return nullptr;
    node = &*child;
  }
  return node;
}

void CollectValues(const SettingsNode& node, const std::string& source,
                   std::vector<AgentSetting>& values) {
  if (node.text.has_value()) values.push_back({node.key, *node.text, source});
  for (const SettingsNode& child : node.children) CollectValues(child, source, values);
}

absl::StatusOr<SettingsNode> Parse(const absl::StatusOr<std::string>& text, SettingsSyntax syntax) {
  PERCH_RETURN_IF_ERROR(text.status());
  const absl::string_view content = StripBom(*text);
  if (absl::StripAsciiWhitespace(content).empty()) return SettingsNode{};
  if (syntax == SettingsSyntax::kToml) return ParseTomlSettings(content);
  return ParseJsonSettings(content, syntax == SettingsSyntax::kJsonWithComments);
}

}  // namespace

absl::StatusOr<std::string> ReadSettingsFile(const std::string& path) {
  const UniqueFd fd = OpenUntrusted(path, O_RDONLY);
  if (!fd.valid() && (errno == ENOENT || errno == ENOTDIR)) return "";
  struct stat file = {};
  if (!fd.valid() || fstat(fd.get(), &file) != 0) return ErrnoError("open");
  if (!S_ISREG(file.st_mode)) return absl::InvalidArgumentError("it is not a regular file");
  return ReadAll(fd.get(), kMaxSettingsBytes);
}

std::optional<AgentSetting> VariableSetting(const Environment& environment,
                                            const std::string& name) {
  const auto found = environment.find(name);
  if (found == environment.end()) return std::nullopt;
  return AgentSetting{name, found->second, "the environment"};
}

void AgentSettings::AddFile(const std::string& path, SettingsSyntax syntax) {
  AddText(ReadSettingsFile(path), syntax, path);
}

void AgentSettings::AddText(const absl::StatusOr<std::string>& text, SettingsSyntax syntax,
                            std::string source) {
  absl::StatusOr<SettingsNode> root = Parse(text, syntax);
  if (root.ok()) {
    Add(*std::move(root), std::move(source));
  } else if (problem_.empty()) {
    problem_ = absl::StrCat("perch cannot read ", source,
                            ", which may name the provider's URL: ", root.status().message());
    unread_ = absl::StrCat(source, ": ", root.status().message());
  }
}

void AgentSettings::Add(SettingsNode root, std::string source) {
  if (!root.children.empty()) layers_.push_back({std::move(root), std::move(source)});
}

std::optional<AgentSetting> AgentSettings::Find(const Keys& keys) const {
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    const SettingsNode* node = NodeAt(layer->root, keys);
    if (node != nullptr && node->text.has_value()) {
      return AgentSetting{node->key, *node->text, layer->source};
    }
  }
  return std::nullopt;
}

std::string AgentSettings::Text(const Keys& keys) const {
  return Find(keys).value_or(AgentSetting{}).text;
}

bool AgentSettings::Has(const Keys& keys) const {
  return std::ranges::any_of(
      layers_, [&keys](const Layer& layer) { return NodeAt(layer.root, keys) != nullptr; });
}

std::vector<AgentSetting> AgentSettings::Children(const Keys& keys) const {
  std::vector<AgentSetting> children;
  for (const auto& [root, source] : layers_) {
    const SettingsNode* node = NodeAt(root, keys);
    if (node == nullptr) continue;
    for (const SettingsNode& child : node->children) {
      children.push_back({child.key, child.text.value_or(""), source});
    }
  }
  return children;
}

std::vector<AgentSetting> AgentSettings::Values(const Keys& keys) const {
  std::vector<AgentSetting> values;
  for (const auto& [root, source] : layers_) {
    if (const SettingsNode* node = NodeAt(root, keys)) CollectValues(*node, source, values);
  }
  return values;
}

}  // namespace perch
