#include "supervisor/cluster/placement.h"

#include <gmock/gmock.h>

namespace perch {
namespace {

class PlacementTest : public testing::Test {
 protected:
  PlacementTest() {
    for (const char* name : {"a", "b", "c"}) {
      v1::Node& node = nodes_.emplace_back().node;
      node.set_id(name);
      node.set_state(v1::NODE_STATE_READY);
      node.set_max_running(4);
      node.add_agents("claude");
    }
    nodes_[1].node.set_is_self(true);
    config_.placement.shared_directories = {"/mnt/repos"};
    spec_.mutable_workspace()->set_git_url("https://example.com/shop.git");
    spec_.mutable_agent()->set_name("claude");
  }

  // The ids in their order, or the error.
  std::string Ranking() const {
    const auto ranked = RankNodes(spec_, config_, nodes_);
    if (!ranked.ok()) return std::string(ranked.status().message());
    std::string ids;
    for (const NodeCandidate& candidate : *ranked) ids += candidate.node.id();
    return ids;
  }

  std::vector<NodeCandidate> nodes_;
  Config config_;
  v1::SessionSpec spec_;
};

TEST_F(PlacementTest, LoadCountsAgainstCapacityAndATieGoesToTheNodeThatWasAsked) {
  EXPECT_EQ(Ranking(), "bac");
  nodes_[1].node.set_running(1);
  nodes_[0].node.set_queued(2);
  nodes_[2].node.set_running(8);
  nodes_[2].node.set_max_running(64);
  EXPECT_EQ(Ranking(), "cba");
}

TEST_F(PlacementTest, SessionsLatelySentLowerANodesRankButDoNotMakeItFull) {
  nodes_[0].node.set_running(3);
  nodes_[0].lately_sent = 3;
  nodes_[1].node.set_running(4);
  EXPECT_EQ(Ranking(), "cba");
  EXPECT_TRUE(nodes_[0].may_be_free());
  EXPECT_FALSE(nodes_[1].may_be_free());
}

TEST_F(PlacementTest, ABusyNodeComesBeforeADoubtfulOneAndThatBeforeOneThatDrains) {
  nodes_[0].is_doubtful = true;
  nodes_[1].node.set_state(v1::NODE_STATE_DRAINING);
  nodes_[2].node.set_queued(100);
  EXPECT_EQ(Ranking(), "cab");
}

TEST_F(PlacementTest, ASessionWaitsForANodeWithItsAgentAndItsProxy) {
  nodes_[1].node.clear_agents();
  nodes_[1].node.add_paths(v1::PATH_CAVEMAN);
  nodes_[2].node.add_paths(v1::PATH_CAVEMAN);
  nodes_[2].node.set_queued(100);
  EXPECT_EQ(Ranking(), "ac");
  spec_.set_path(v1::PATH_CAVEMAN);
  EXPECT_EQ(Ranking(), "c");
}

TEST_F(PlacementTest, WhereNoNodeHasTheAgentOneStillTakesTheSessionAndSaysSo) {
  spec_.mutable_agent()->set_name("codex");
  EXPECT_EQ(Ranking(), "bac");
}

TEST_F(PlacementTest, EveryLabelMustMatch) {
  (*nodes_[0].node.mutable_labels())["zone"] = "east";
  (*nodes_[2].node.mutable_labels())["zone"] = "west";
  (*spec_.mutable_node_labels())["zone"] = "west";
  EXPECT_EQ(Ranking(), "c");
  (*spec_.mutable_node_labels())["gpu"] = "";
  EXPECT_THAT(Ranking(), testing::HasSubstr("has the labels gpu=, zone=west"));
}

TEST_F(PlacementTest, OnlyAPathWithinASharedDirectoryLeavesTheNodeThatWasAsked) {
  for (const char* path : {"/home/shop", "/mnt/repos2", "/mnt/repos/../own", "/mnt/repos/.."}) {
    spec_.mutable_workspace()->set_worktree_of(path);
    EXPECT_EQ(Ranking(), "b") << path;
  }
  spec_.mutable_workspace()->set_git_url("FILE:///home/shop");
  EXPECT_EQ(Ranking(), "b");
  spec_.mutable_workspace()->set_worktree_of("/mnt/repos/shop");
  EXPECT_EQ(Ranking(), "bac");
}

TEST_F(PlacementTest, AgentsThatEditOneTreeGetTheSameOrderFromEveryNodeAndUnderAnyLoad) {
  spec_.mutable_workspace()->set_directory("/mnt/repos/shop");
  const std::string order = Ranking();
  nodes_[order[0] - 'a'].node.set_queued(100);
  nodes_[1].node.set_is_self(false);
  nodes_[2].node.set_is_self(true);
  spec_.mutable_workspace()->set_directory("/mnt/repos/shop/src");
  EXPECT_EQ(Ranking(), order);
}

}  // namespace
}  // namespace perch
