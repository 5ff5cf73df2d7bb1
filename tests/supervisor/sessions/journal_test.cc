#include "supervisor/sessions/journal.h"

#include <gmock/gmock.h>

#include "base/ids.h"
#include "supervisor/sessions/session_index.h"
#include "tests/temporary_directory.h"

namespace perch {
namespace {

class JournalTest : public ::testing::Test {
 protected:
  void Add(const std::string& id, const std::string& label) {
    store::v1::SessionRecord record;
    v1::Session& session = *record.mutable_session();
    session.set_id(id);
    session.set_tenant("local");
    session.set_state(v1::SESSION_STATE_SUCCEEDED);
    session.mutable_create_time()->set_seconds(++count_);
    session.mutable_spec()->set_association_id("job");
    (*session.mutable_spec()->mutable_labels())["kind"] = label;
    Batch batch;
    Journal::Save(record, v1::SESSION_STATE_UNSPECIFIED, batch);
    ASSERT_TRUE(database_->Write(batch, Durability::kBuffered).ok());
  }

  TemporaryDirectory directory_;
  std::unique_ptr<Database> database_ = Database::Open(directory_.path()).value();
  Journal journal_{*database_};
  int count_ = 0;
};

TEST_F(JournalTest, RefusesALaterFormat) {
  ASSERT_TRUE(journal_.CheckFormat().ok());
  Batch batch;
  batch.Put("format", "99");
  ASSERT_TRUE(database_->Write(batch, Durability::kBuffered).ok());
  EXPECT_THAT(journal_.CheckFormat().ToString(), ::testing::HasSubstr("has version 99"));
}

TEST_F(JournalTest, ASnapshotKeepsTheSessionsThatWereUnfinishedAtItsMoment) {
  store::v1::SessionRecord record;
  record.mutable_session()->set_id("early");
  record.mutable_session()->set_state(v1::SESSION_STATE_RUNNING);
  Batch begin;
  Journal::Save(record, v1::SESSION_STATE_UNSPECIFIED, begin);
  ASSERT_TRUE(database_->Write(begin, Durability::kBuffered).ok());
  const auto snapshot = database_->TakeSnapshot().value();

  record.mutable_session()->set_state(v1::SESSION_STATE_FAILED);
  Batch end;
  Journal::Save(record, v1::SESSION_STATE_RUNNING, end);
  ASSERT_TRUE(database_->Write(end, Durability::kBuffered).ok());

  EXPECT_THAT(UnfinishedIds(*snapshot).value(), ::testing::ElementsAre("early"));
  EXPECT_THAT(UnfinishedIds(*database_).value(), ::testing::IsEmpty());
}

TEST_F(JournalTest, APrefixMustNameOneSession) {
  Add("aaaaaaaaaaaaaaaaaaa1", "");
  Add("aaaaaaaaaaaaaaaaaab2", "");
  EXPECT_TRUE(absl::IsInvalidArgument(journal_.Find("local", "aaa").status()));
  EXPECT_EQ(journal_.Find("local", "AAAAAAAAAAAAAAAAAAB")->session().id(), "aaaaaaaaaaaaaaaaaab2");
  EXPECT_TRUE(absl::IsNotFound(journal_.Find("other", "aaa").status()));
}

TEST_F(JournalTest, ARareMatchIsReachedThroughPagesOfBoundedWork) {
  const std::string rare = RandomId();
  Add(rare, "rare");
  for (int n = 0; n < 6000; ++n) Add(RandomId(), "common");
  v1::ListSessionsRequest request;
  request.mutable_filter()->set_association_id("job");
  (*request.mutable_filter()->mutable_labels())["kind"] = "rare";

  const v1::ListSessionsResponse first = journal_.List("local", request).value();
  EXPECT_EQ(first.sessions_size(), 0);
  request.set_page_token(first.next_page_token());
  const v1::ListSessionsResponse second = journal_.List("local", request).value();
  ASSERT_EQ(second.sessions_size(), 1);
  EXPECT_EQ(second.sessions(0).id(), rare);
  EXPECT_EQ(second.next_page_token(), "");
}

}  // namespace
}  // namespace perch
