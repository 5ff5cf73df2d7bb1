// `perch drain`: closes a node to new sessions, and waits until it is empty.
#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "base/units.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/commands/nodes.h"
#include "supervisor/cli/render_nodes.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

// Each look asks every node, so a long drain looks seldom.
constexpr absl::Duration kFirstLookPause = absl::Milliseconds(50);
constexpr absl::Duration kLongestLookPause = absl::Seconds(1);
// For cancelled sessions to end and reach the archive. A pod's grace period counts on this bound.
constexpr absl::Duration kWaitAfterCancel = absl::Minutes(1);

struct DrainFlags {
  FlagValue timeout;
  bool cancel = false;
  bool cancel_at_timeout = false;
  bool no_wait = false;
  bool until_restart = false;
};

absl::StatusOr<absl::Time> DeadlineOf(const DrainFlags& flags) {
  if (flags.cancel_at_timeout && (flags.cancel || !flags.timeout)) {
    return absl::InvalidArgumentError("--cancel-at-timeout goes with --timeout, and not --cancel");
  }
  if (!flags.timeout) return absl::InfiniteFuture();
  if (flags.no_wait) return absl::InvalidArgumentError("give --timeout or --no-wait, not both");
  const absl::StatusOr<absl::Duration> timeout = ParseDuration(*flags.timeout);
  PERCH_RETURN_IF_ERROR(WithContext("--timeout", timeout.status()));
  return absl::Now() + *timeout;
}

std::string NodeInWords(const v1::Node& node) { return "node " + Quoted(node.name()); }

// Empty once the node is.
std::string AwaitedOn(const v1::Node& node) {
  if (node.state() == v1::NODE_STATE_UNREACHABLE) return "an answer";
  return RenderRemainingWork(node);
}

absl::StatusOr<v1::Node> LookAgain(const v1::Node& known, Client& client) {
  PERCH_ASSIGN_OR_RETURN(const auto list, client.Call(v1::ListNodesRequest()));
  const auto node = std::ranges::find(list.nodes(), known.id(), &v1::Node::id);
  if (node == list.nodes().end() || node->state() == v1::NODE_STATE_REMOVED) {
    return absl::AbortedError(NodeInWords(known) + " was removed before it was empty");
  }
  if (node->drain() == v1::DRAIN_MODE_OFF) {
    return absl::AbortedError(NodeInWords(known) + " was resumed or restarted before it was empty");
  }
  return *node;
}

// Keeps `node` up to date until it is empty or `deadline` has passed.
absl::Status AwaitEmpty(absl::Time deadline, v1::Node& node, Context& context) {
  std::string said;
  for (absl::Duration pause = kFirstLookPause; !AwaitedOn(node).empty() && absl::Now() < deadline;
       pause = std::min(2 * pause, kLongestLookPause)) {
    std::string line = absl::StrCat(NodeInWords(node), ": waiting for ", AwaitedOn(node),
                                    node.problem().empty() ? "" : "; ", node.problem());
    if (line != said) context.err.Note(line);
    said = std::move(line);
    absl::SleepFor(std::min(pause, deadline - absl::Now()));
    PERCH_ASSIGN_OR_RETURN(node, LookAgain(node, context.client));
  }
  return absl::OkStatus();
}

void WarnOfWhatStays(const v1::Node& node, Console& err) {
  if (node.state() == v1::NODE_STATE_UNREACHABLE) return;
  if (node.open_chats() > 0) {
    err.Note(absl::StrCat("warning: ", NodeInWords(node), " has ",
                          Counted(node.open_chats(), "open chat"),
                          ", which no other node can continue"));
  }
  if (!node.archives()) {
    err.Note(absl::StrCat("warning: ", NodeInWords(node),
                          " has no archive, so its results cannot be read while it is down, and "
                          "are lost if it is removed"));
  }
}

absl::StatusOr<ExitCode> DrainNode(const DrainFlags& flags, Context& context) {
  PERCH_ASSIGN_OR_RETURN(const absl::Time deadline, DeadlineOf(flags));
  v1::DrainNodeRequest request;
  PERCH_ASSIGN_OR_RETURN(*request.mutable_node(), NamedNode(context.operands));
  request.set_mode(flags.until_restart ? v1::DRAIN_MODE_UNTIL_RESTART : v1::DRAIN_MODE_ON);
  request.set_cancel_sessions(flags.cancel);
  PERCH_ASSIGN_OR_RETURN(v1::DrainNodeResponse response, context.client.Call(request));
  v1::Node& node = *response.mutable_node();

  if (!flags.no_wait) PERCH_RETURN_IF_ERROR(AwaitEmpty(deadline, node, context));
  if (flags.cancel_at_timeout && node.running() + node.queued() > 0) {
    context.err.Note("the timeout has passed; cancelling " +
                     Counted(node.running() + node.queued(), "session"));
    // Behind a load balancer, another node may be the one that is asked this time.
    request.set_node(node.id());
    request.set_cancel_sessions(true);
    PERCH_ASSIGN_OR_RETURN(const auto cancelled, context.client.Call(request));
    node = cancelled.node();
    PERCH_RETURN_IF_ERROR(AwaitEmpty(absl::Now() + kWaitAfterCancel, node, context));
  }

  WarnOfWhatStays(node, context.err);
  const std::string awaited = AwaitedOn(node);
  if (awaited.empty()) return context.Print(response, NodeInWords(node) + " is drained\n");
  return context.Print(response,
                       absl::StrCat(NodeInWords(node), " is draining: waiting for ", awaited, "\n"),
                       flags.no_wait ? ExitCode::kOk : ExitCode::kStillRunning);
}

}  // namespace

Command DrainCommand() {
  const auto flags = std::make_shared<DrainFlags>();
  return {
      .name = "drain",
      .summary = "Close a node of a cluster to new sessions, and wait until it is empty",
      .usage = "[NODE]",
      .max_operands = 1,
      .flags = {{"--timeout", "TIME", "Stop waiting and exit 4; the node goes on draining",
                 &flags->timeout},
                {"--cancel", "", "Cancel its sessions now", &flags->cancel},
                {"--cancel-at-timeout", "",
                 "Cancel what is left then, and wait up to a minute more",
                 &flags->cancel_at_timeout},
                {"--no-wait", "", "Return at once", &flags->no_wait},
                {"--until-restart", "", "It takes sessions again when its daemon next starts",
                 &flags->until_restart}},
      .examples = {"perch drain build-2 && perch node remove build-2",
                   "perch drain --until-restart --timeout 30m --cancel-at-timeout"},
      .run = [flags](Context& context) { return DrainNode(*flags, context); },
  };
}

}  // namespace perch
