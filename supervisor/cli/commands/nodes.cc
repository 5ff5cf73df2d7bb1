// node ls, resume and remove.
#include "supervisor/cli/commands/nodes.h"

#include "absl/strings/str_cat.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/render_nodes.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

absl::StatusOr<ExitCode> ListNodes(Context& context) {
  PERCH_ASSIGN_OR_RETURN(const auto list, context.client.Call(v1::ListNodesRequest()));
  return context.Print(list, list.nodes().empty() ? "this daemon is in no cluster\n"
                                                  : RenderNodes(list, context.out.style()));
}

absl::StatusOr<ExitCode> ResumeNode(Context& context) {
  v1::DrainNodeRequest request;
  PERCH_ASSIGN_OR_RETURN(*request.mutable_node(), NamedNode(context.operands));
  request.set_mode(v1::DRAIN_MODE_OFF);
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  const v1::Node& node = response.node();
  if (!node.problem().empty()) context.err.Note("warning: " + node.problem());
  return context.Print(
      response, absl::StrCat("node ", Quoted(node.name()), " is ", EnumWords(node.state()), "\n"));
}

absl::StatusOr<ExitCode> RemoveNode(bool force, Context& context) {
  v1::RemoveNodeRequest request;
  request.set_force(force);
  PERCH_ASSIGN_OR_RETURN(*request.mutable_node(), NamedNode(context.operands));
  PERCH_ASSIGN_OR_RETURN(const auto response, context.client.Call(request));
  return context.Print(
      response,
      absl::StrCat("removed node ", Quoted(response.node().name()),
                   force ? "; any session that it had and the archive has not is LOST\n" : "\n"));
}

}  // namespace

absl::StatusOr<std::string> NamedNode(const Operands& operands) {
  if (operands.words.empty()) return "";
  // An unset shell variable must not stand for the node that is asked.
  if (operands.words[0].empty()) return absl::InvalidArgumentError("NODE is empty");
  return operands.words[0];
}

Command NodeCommand() {
  const Command list = {
      .name = "ls",
      .summary = "List the nodes; * marks the one that was asked",
      .examples = {"perch node ls"},
      .run = ListNodes,
  };
  const Command resume = {
      .name = "resume",
      .summary = "Let a drained node take new sessions again",
      .usage = "[NODE]",
      .max_operands = 1,
      .examples = {"perch node resume build-2"},
      .run = ResumeNode,
  };
  const auto force = std::make_shared<bool>(false);
  const Command remove = {
      .name = "remove",
      .summary = "Give a node up for good",
      .usage = "NODE",
      .min_operands = 1,
      .max_operands = 1,
      .flags = {{"--force", "", "Even if it does not answer; what is not archived becomes LOST",
                 force.get()}},
      .examples = {"perch drain build-2 && perch node remove build-2",
                   "perch node remove --force build-2"},
      .run = [force](Context& context) { return RemoveNode(*force, context); },
  };
  return {
      .name = "node",
      .summary = "List, resume or remove the nodes of a cluster",
      .examples = {"perch node ls", "perch node resume build-2"},
      .subcommands = {list, resume, remove},
  };
}

}  // namespace perch
