#include "supervisor/cluster/placement.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "base/text.h"

namespace perch {
namespace {

// "" for a repository elsewhere.
std::string PathOf(const v1::Workspace& workspace) {
  if (workspace.has_git_url()) {
    const bool is_file = absl::StartsWithIgnoreCase(workspace.git_url(), "file://");
    return is_file ? workspace.git_url().substr(strlen("file://")) : "";
  }
  return workspace.has_worktree_of() ? workspace.worktree_of() : workspace.directory();
}

// The shared directory that holds `path`, or null.
const std::string* SharedRootOf(const std::string& path, const PlacementConfig& config) {
  if (absl::StrContains(path + "/", "/../")) return nullptr;
  const auto found = std::ranges::find_if(config.shared_directories, [&](const std::string& root) {
    return root == "/" || (path + "/").starts_with(root + "/");
  });
  return found == config.shared_directories.end() ? nullptr : &*found;
}

bool HasLabels(const v1::Node& node, const v1::SessionSpec& spec) {
  return std::ranges::all_of(spec.node_labels(), [&node](const auto& wanted) {
    const auto found = node.labels().find(wanted.first);
    return found != node.labels().end() && found->second == wanted.second;
  });
}

// How many of the programs that `spec` needs are missing on `node`.
int CountMissing(const v1::Node& node, const v1::SessionSpec& spec, const Config& config) {
  int missing = 0;
  if (spec.has_agent()) {
    const absl::string_view agent =
        NameOf(FindAgent(spec.agent().name()).value_or(config.default_agent));
    // Without its agent it cannot run at all.
    if (std::ranges::count(node.agents(), agent) == 0) missing += 3;
  }
  const v1::Path path = spec.path() == v1::PATH_UNSPECIFIED && spec.has_agent()
                            ? config.paths.default_path
                            : spec.path();
  for (const v1::Path proxy : {v1::PATH_HEADROOM, v1::PATH_CAVEMAN}) {
    // A canary may send it through either.
    const bool may_need = path == proxy || path == v1::PATH_AUTO || spec.has_trial();
    if (may_need && std::ranges::count(node.paths(), proxy) == 0) ++missing;
  }
  return missing;
}

absl::Status NoneHasLabels(const v1::SessionSpec& spec) {
  std::vector<std::string> labels;
  for (const auto& [name, value] : spec.node_labels())
    labels.push_back(OneLine(absl::StrCat(name, "=", value), 80));
  std::ranges::sort(labels);
  return absl::FailedPreconditionError(absl::StrCat("no node that is up has the labels ",
                                                    absl::StrJoin(labels, ", "),
                                                    "; `perch node ls` shows theirs"));
}

}  // namespace

absl::StatusOr<std::vector<NodeCandidate>> RankNodes(const v1::SessionSpec& spec,
                                                     const Config& config,
                                                     std::vector<NodeCandidate> nodes) {
  const v1::Workspace& workspace = spec.workspace();
  const std::string path = PathOf(workspace);
  const std::string* shared = SharedRootOf(path, config.placement);
  // A path means the files of the machine that was asked, unless the caller chose the machines.
  const bool stays = !path.empty() && shared == nullptr && spec.node_labels().empty();
  std::erase_if(nodes, [&](const NodeCandidate& candidate) {
    return stays ? !candidate.node.is_self() : !HasLabels(candidate.node, spec);
  });
  if (nodes.empty()) return NoneHasLabels(spec);

  // Agents that edit in place take turns in their node's queue, so all in one tree go to one node.
  const bool takes_turns = shared != nullptr && workspace.has_directory() && spec.has_agent() &&
                           spec.agent().access() != v1::ACCESS_READ_ONLY && !workspace.shared();
  std::ranges::stable_sort(nodes, {}, [&](const NodeCandidate& candidate) {
    const v1::Node& node = candidate.node;
    const double load =
        static_cast<double>(node.queued() + node.running() + candidate.lately_sent) /
        std::max<uint32_t>(node.max_running(), 1);
    return std::tuple(node.state() != v1::NODE_STATE_READY, candidate.is_doubtful,
                      CountMissing(node, spec, config),
                      takes_turns ? DerivedId(absl::StrCat(*shared, "/", node.id())) : "", load,
                      !node.is_self());
  });
  const int fewest = CountMissing(nodes.front().node, spec, config);
  std::erase_if(nodes, [&](const NodeCandidate& candidate) {
    return CountMissing(candidate.node, spec, config) > fewest;
  });
  // Then none looks free, and the order alone decides.
  if (takes_turns) {
    for (NodeCandidate& candidate : nodes) candidate.node.clear_max_running();
  }
  return nodes;
}

}  // namespace perch
