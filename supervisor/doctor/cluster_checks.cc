// Checks of what a cluster's nodes answered. Without a cluster they find nothing.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "supervisor/doctor/checks.h"

namespace perch {
namespace {

// A store that keeps up has a few changes outstanding for each session that has just ended.
constexpr uint64_t kLongBacklog = 1000;

bool HasAnswered(const v1::Node& node) {
  return !node.version().empty() && node.state() != v1::NODE_STATE_REMOVED;
}

Diagnosis DiagnoseNode(const v1::Node& node) {
  const std::string& name = node.name();
  const std::string cause = node.problem().empty() ? "" : ": " + node.problem();
  if (node.state() == v1::NODE_STATE_REMOVED) {
    return {name + " was removed from the cluster", "stop it; with an empty home it joins anew"};
  }
  if (node.state() == v1::NODE_STATE_UNREACHABLE) {
    return {absl::StrCat(name, " does not answer", cause),
            absl::StrCat("start it, or mend the network, its cluster.advertise or its certificate; "
                         "if it is gone for good, `perch node remove --force ",
                         name, "` makes its sessions LOST")};
  }
  const bool is_impaired = node.state() == v1::NODE_STATE_IMPAIRED;
  if (is_impaired || !cause.empty()) {
    return {absl::StrCat(name, is_impaired ? " takes no new sessions" : "", cause),
            absl::StrCat("remove that cause; the log of ", name, " has more")};
  }
  return Diagnosis::Note(
      absl::StrCat(name, " is draining; `perch node resume ", name, "` ends that"));
}

}  // namespace

Diagnoses DiagnoseNodes(const Patient& patient) {
  if (!patient.nodes.ok()) return {{std::string(patient.nodes.status().message()), "run it again"}};
  Diagnoses found;
  int ready = 0;
  int members = 0;
  for (const v1::Node& node : patient.nodes->nodes()) {
    if (node.state() == v1::NODE_STATE_REMOVED && !node.is_self()) continue;
    ++members;
    ready += node.state() == v1::NODE_STATE_READY ? 1 : 0;
    if (node.state() != v1::NODE_STATE_READY || !node.problem().empty()) {
      found.push_back(DiagnoseNode(node));
    }
  }
  if (members == 0) return {};
  found.push_back({absl::StrCat(ready, " of ", members, " take new sessions"),
                   ready == 0 ? "deal with a node above, or add one" : ""});
  return found;
}

Diagnoses DiagnoseReleases(const Patient& patient) {
  if (!patient.nodes.ok()) return {};
  std::map<std::string, std::vector<std::string>> by_version;
  for (const v1::Node& node : patient.nodes->nodes()) {
    if (HasAnswered(node)) by_version[node.version()].push_back(node.name());
  }
  if (by_version.empty()) return {};
  if (by_version.size() == 1) return {{"the nodes are perch " + by_version.begin()->first}};
  const auto describe = [](std::string* text, const auto& group) {
    absl::StrAppend(text, "perch ", group.first, " on ", absl::StrJoin(group.second, ", "));
  };
  return {{absl::StrJoin(by_version, "; ", describe), "finish the upgrade, one node at a time"}};
}

Diagnoses DiagnoseArchive(const Patient& patient) {
  if (!patient.nodes.ok() || patient.nodes->nodes().empty()) return {};
  const auto& nodes = patient.nodes->nodes();
  if (std::ranges::none_of(nodes, &v1::Node::archives)) {
    return {Diagnosis::Note("there is none, so a result can be read only while its node is up")};
  }
  Diagnoses found;
  for (const v1::Node& node : nodes) {
    if (!HasAnswered(node)) continue;
    if (!node.archives()) {
      found.push_back({node.name() + " has no archive, and other nodes have one",
                       "give it the same [archive], and restart it"});
    } else if (node.unarchived() >= kLongBacklog) {
      found.push_back({absl::StrCat(node.name(), " is ", node.unarchived(), " changes behind"),
                       "if `perch node ls` shows that growing, mend the store or the way to it"});
    }
  }
  if (found.empty()) found.push_back({"no node is far behind"});
  return found;
}

}  // namespace perch
