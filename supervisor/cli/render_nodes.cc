#include "supervisor/cli/render_nodes.h"

#include <algorithm>
#include <map>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"
#include "policy/cluster_config.h"

namespace perch {
namespace {

Table::Cell NodeStateCell(v1::NodeState state) {
  Colour colour = Colour::kRed;
  if (state == v1::NODE_STATE_READY) colour = Colour::kGreen;
  if (state == v1::NODE_STATE_DRAINING) colour = Colour::kYellow;
  if (state == v1::NODE_STATE_REMOVED) colour = Colour::kDim;
  return {absl::AsciiStrToUpper(EnumWords(state)), colour};
}

std::vector<Table::Cell> NodeRow(const v1::Node& node) {
  std::vector<Table::Cell> row = {{node.name() + (node.is_self() ? "*" : "")},
                                  NodeStateCell(node.state())};
  // It did not answer.
  if (node.version().empty()) return row;
  std::map<std::string, std::string> labels(node.labels().begin(), node.labels().end());
  labels.erase(kNodeLabel);
  row.insert(row.end(), {{absl::StrCat(node.running(), "/", node.max_running())},
                         {absl::StrCat(node.queued())},
                         {absl::StrCat(node.open_chats())},
                         {node.archives() ? absl::StrCat(node.unarchived()) : "-"},
                         {node.version()},
                         {absl::StrJoin(node.agents(), ",")},
                         {absl::StrJoin(labels, ",", absl::PairFormatter("="))}});
  return row;
}

}  // namespace

std::string RenderNodes(const v1::ListNodesResponse& list, Style style) {
  Table table;
  table.AddHeader(
      {"NAME", "STATE", "RUNNING", "QUEUED", "CHATS", "UNARCHIVED", "VERSION", "AGENTS", "LABELS"});
  std::string problems;
  for (const v1::Node& node : list.nodes()) {
    table.AddRow(NodeRow(node));
    if (node.problem().empty()) continue;
    absl::StrAppend(&problems, OneLine(node.name() + ": " + node.problem(), std::string::npos),
                    "\n");
  }
  return absl::StrCat(table.Render(style), problems.empty() ? "" : "\n", problems);
}

std::string RenderRemainingWork(const v1::Node& node) {
  std::vector<std::string> parts;
  if (node.running() > 0) parts.push_back(Counted(node.running(), "running session"));
  if (node.queued() > 0) parts.push_back(Counted(node.queued(), "queued session"));
  if (node.unarchived() > 0) {
    parts.push_back(Counted(node.unarchived(), "change") + " to copy to the archive");
  }
  return absl::StrJoin(parts, " and ");
}

std::string RenderUnanswered(const NodeNames& nodes, absl::string_view consequence) {
  if (nodes.empty()) return "";
  return absl::StrCat(nodes.size() == 1 ? "node " : "nodes ", absl::StrJoin(nodes, ", "),
                      " did not answer, so ", consequence);
}

void MergeUnanswered(const NodeNames& page, NodeNames& all) {
  for (const std::string& name : page) {
    if (std::find(all.begin(), all.end(), name) == all.end()) *all.Add() = name;
  }
}

}  // namespace perch
