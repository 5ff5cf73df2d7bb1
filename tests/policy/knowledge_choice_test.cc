#include "policy/knowledge_choice.h"

#include <gmock/gmock.h>

#include <algorithm>

namespace perch {
namespace {

const std::vector<Purposes>& AllSets() {
  static const std::vector<Purposes> kSets = {{}, {"red"}, {"blue"}, {"red", "blue"}};
  return kSets;
}

v1::Session Selecting(const Purposes& purposes) {
  v1::Session session;
  session.set_path(v1::PATH_CAVEMAN);
  session.set_path_reason(v1::PATH_REASON_REQUESTED);
  for (const std::string& purpose : purposes) session.add_knowledge()->set_purpose(purpose);
  return session;
}

TEST(DecideBypassTest, OnlyASessionThatCanHoldNothingKeepsItsProxy) {
  for (const Purposes& selected : AllSets()) {
    for (const Purposes& chat : AllSets()) {
      v1::Session session = Selecting(selected);
      if (!DecideBypass(std::nullopt, chat, session).ok()) continue;

      const bool holds = !selected.empty() || !chat.empty();
      EXPECT_EQ(session.path(), holds ? v1::PATH_DIRECT : v1::PATH_CAVEMAN);
      EXPECT_EQ(session.path_reason(), !selected.empty() ? v1::PATH_REASON_KNOWLEDGE_SELECTED
                                       : holds           ? v1::PATH_REASON_KNOWLEDGE_IN_CHAT
                                                         : v1::PATH_REASON_REQUESTED);
    }
  }
}

TEST(DecideBypassTest, AWorkerGetsExactlyWhatItsParentHas) {
  for (const Purposes& wanted : AllSets()) {
    for (const Purposes& parent : AllSets()) {
      v1::Session by_selection = Selecting(wanted);
      v1::Session by_chat = Selecting({});

      const bool allowed = std::ranges::includes(parent, wanted);
      EXPECT_EQ(DecideBypass(parent, {}, by_selection).ok(), allowed);
      EXPECT_EQ(DecideBypass(parent, wanted, by_chat).ok(), allowed);
    }
  }
}

TEST(DecideBypassTest, AChatGainsAPurposeOnlyFromASessionThatSelectsBoth) {
  v1::Session one = Selecting({"blue"});
  v1::Session both = Selecting({"red", "blue"});

  EXPECT_TRUE(absl::IsFailedPrecondition(DecideBypass(std::nullopt, {"red"}, one)));
  EXPECT_TRUE(DecideBypass(std::nullopt, {"red"}, both).ok());
  EXPECT_THAT(both.purposes(), ::testing::ElementsAre("blue", "red"));
}

}  // namespace
}  // namespace perch
