#include <gmock/gmock.h>

#include "base/error_reason.h"
#include "base/proto_time.h"
#include "supervisor/archive/copier.h"
#include "supervisor/archive/loans.h"
#include "supervisor/archive/orphans.h"
#include "supervisor/archive/sweep.h"
#include "tests/artifacts/temporary_store.h"
#include "tests/supervisor/archive/memory_objects.h"

namespace perch {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using Removal = ArtifactStore::Removal;

// With kTinyFrames, the first is in its record and the second in a file. Neither is compressible.
constexpr char kShort[] = "hunter2";
constexpr char kLong[] = "hunter2 is the start of a text that is too long to stay in its record\n";

// A node's journal and store, and what copies them.
class ArchivingNode {
 public:
  ArchivingNode(MemoryObjects& objects, std::string id, bool copies = true)
      : objects_(objects), id_(std::move(id)) {
    if (copies) StartCopier();
  }

  void StartCopier() {
    copier.emplace(own.database(), own.store(), ArchivedRecords(objects_), "bucket", [] {});
  }

  FinishedArtifact Seal(const std::string& content, const std::string& seed,
                        const std::string& owner = "") {
    FinishedArtifact finished = own.Write(content, seed);
    finished.record.mutable_artifact()->set_owner(owner);
    return finished;
  }

  std::string Put(const std::string& content, const std::string& seed,
                  const std::string& owner = "") {
    const FinishedArtifact finished = Seal(content, seed, owner);
    PERCH_CHECK(own.store().Commit({finished}, {}).ok());
    return finished.record.artifact().content().ref();
  }

  // Returns the ref of its output, which it quotes.
  std::string SaveSession(const std::string& id, v1::SessionState state) {
    const FinishedArtifact output = Seal(kLong, id, id);
    store::v1::SessionRecord record;
    v1::Session& session = *record.mutable_session();
    session.set_id(id);
    session.set_tenant("local");
    session.set_state(state);
    *session.mutable_end_time() = ToProto(absl::Now());
    *session.mutable_verification()->mutable_output() = output.record.artifact().content();
    session.mutable_projection()->set_text(kLong);
    Batch batch;
    Journal::Save(record, v1::SESSION_STATE_UNSPECIFIED, batch);
    PERCH_CHECK(own.store().Commit({output}, batch).ok());
    return output.record.artifact().content().ref();
  }

  void Expire(const std::string& ref, Removal removal) {
    PERCH_CHECK(own.store().Expire({own.store().Find("local", ref).value()}, removal).ok());
  }

  absl::Status Copy() {
    while (true) {
      PERCH_ASSIGN_OR_RETURN(const bool more, copier->Step(id_));
      if (!more) return absl::OkStatus();
    }
  }

  TemporaryStore own{kTinyFrames};
  std::optional<Copier> copier;

 private:
  MemoryObjects& objects_;
  const std::string id_;
};

class ArchiveTest : public ::testing::Test {
 protected:
  ArchiveTest() {
    reader_.store().BorrowFrom([this](const std::string& ref) { return loans_->Find(ref); });
  }

  absl::Status Borrow(const std::string& ref, bool with_bytes = true) {
    PERCH_ASSIGN_OR_RETURN(const auto record, FindOrphan(archive_, "local", ref));
    return loans_->Lend(record.artifact(), with_bytes ? &objects_ : nullptr);
  }

  // On a node that never had it.
  absl::StatusOr<std::string> Read(const std::string& ref) {
    PERCH_RETURN_IF_ERROR(Borrow(ref));
    PERCH_ASSIGN_OR_RETURN(ArtifactReader reader, reader_.Open(ref));
    return reader.Read(0, reader.size());
  }

  absl::StatusOr<v1::PurgeArtifactsResponse> Purge(const v1::PurgeArtifactsRequest& request,
                                                   const std::set<std::string>& node_ids = {},
                                                   const std::string& tenant = "local") {
    return PurgeOrphans(archive_, tenant, request, node_ids, [](const std::string&) {});
  }

  void Refuse(const std::string& prefix) {
    objects_.before_change = [prefix](const std::string& key) {
      return key.starts_with(prefix) ? absl::UnavailableError("down") : absl::OkStatus();
    };
  }
  void Recover() { Refuse("nothing"); }

  void Edit(const std::string& key, const std::function<void(ArchivedRecords::Record&)>& edit) {
    ArchivedRecords::Record record;
    ASSERT_TRUE(record.ParseFromString(objects_.objects.at(key).bytes));
    edit(record);
    objects_.objects[key].bytes = record.SerializeAsString();
  }

  size_t BorrowedFiles() const { return ListDirectory(directory_.path())->size(); }

  MemoryObjects objects_;
  const ArchivedRecords archive_{objects_};
  ArchivingNode node_{objects_, "a"};
  TemporaryDirectory directory_;
  std::optional<Loans> loans_{directory_.path()};
  TemporaryStore reader_;
};

v1::PurgeArtifactsRequest PurgeOf(const std::vector<std::string>& refs,
                                  const std::string& owner = "") {
  v1::PurgeArtifactsRequest request;
  request.mutable_refs()->Assign(refs.begin(), refs.end());
  request.set_owner(owner);
  return request;
}

TEST_F(ArchiveTest, AnotherNodeReadsWhatWasCopied) {
  for (const std::string content : {"", kShort, kLong}) {
    const std::string ref = node_.Put(content, content);
    EXPECT_GT(node_.copier->Backlog(), 0);
    ASSERT_TRUE(node_.Copy().ok());
    EXPECT_EQ(node_.copier->Backlog(), 0);
    EXPECT_EQ(Read(ref).value(), content);
  }
  EXPECT_THAT(objects_.Keys("frames/"), SizeIs(1));
}

TEST_F(ArchiveTest, ASessionIsCopiedOnlyOnceItHasEndedAndItsArtifactsAreThere) {
  node_.SaveSession("one", v1::SESSION_STATE_RUNNING);
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_THAT(objects_.Keys("sessions/"), IsEmpty());

  Refuse("frames/");
  const std::string ref = node_.SaveSession("two", v1::SESSION_STATE_SUCCEEDED);
  EXPECT_TRUE(absl::IsUnavailable(node_.Copy()));
  EXPECT_THAT(objects_.Keys("sessions/"), IsEmpty());
  EXPECT_EQ(node_.copier->Backlog(), 2);

  Recover();
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_EQ(objects_.puts.back(), "sessions/two");
  EXPECT_EQ(Read(ref).value(), kLong);
}

TEST_F(ArchiveTest, ASessionThatIsSubmittedAgainLosesItsRecord) {
  node_.SaveSession("one", v1::SESSION_STATE_BLOCKED);
  ASSERT_TRUE(node_.Copy().ok());
  ASSERT_TRUE(archive_.FindSession("one")->has_value());
  node_.SaveSession("one", v1::SESSION_STATE_QUEUED);
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_FALSE(archive_.FindSession("one")->has_value());
}

TEST_F(ArchiveTest, WhatWasStoredBeforeThereWasAnArchiveIsCopied) {
  ArchivingNode late(objects_, "b", false);
  const std::string ref = late.SaveSession("one", v1::SESSION_STATE_FAILED);
  late.StartCopier();
  EXPECT_GT(late.copier->Backlog(), 0);
  ASSERT_TRUE(late.Copy().ok());
  EXPECT_TRUE(archive_.FindSession("one")->has_value());
  EXPECT_EQ(Read(ref).value(), kLong);
}

TEST_F(ArchiveTest, APinSendsNoFramesAgain) {
  const std::string ref = node_.Put(kLong, "1");
  ASSERT_TRUE(node_.Copy().ok());
  ASSERT_TRUE(node_.own.store().SetPinned("local", ref, true).ok());
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_TRUE(FindOrphan(archive_, "local", ref)->artifact().artifact().pinned());
  EXPECT_THAT(objects_.puts, Contains("frames/" + ref).Times(1));
}

TEST_F(ArchiveTest, DamageOnTheNodeIsNotCopiedAndHoldsUpNothing) {
  const std::string damaged = node_.SaveSession("one", v1::SESSION_STATE_SUCCEEDED);
  ASSERT_TRUE(WriteFile(node_.own.FileOf(damaged), "other bytes").ok());
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_TRUE(absl::IsNotFound(Read(damaged).status()));
  EXPECT_TRUE(archive_.FindSession("one")->has_value());
  EXPECT_EQ(node_.copier->Backlog(), 0);
}

TEST_F(ArchiveTest, APurgeAndRetentionOnTheNodeLeaveNothing) {
  const std::string small = node_.Put(kShort, "1");
  const std::string large = node_.SaveSession("one", v1::SESSION_STATE_SUCCEEDED);
  ASSERT_TRUE(node_.Copy().ok());
  node_.Expire(small, Removal::kOnRequest);
  node_.Expire(large, Removal::kByAge);
  ASSERT_TRUE(Journal(node_.own.database()).ForgetSome(absl::Now() + absl::Hours(1)).value());
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_FALSE(objects_.Holds(kShort));
  EXPECT_EQ(ReasonOf(Read(small).status()), "purged");
  EXPECT_EQ(ReasonOf(Read(large).status()), "expired");

  ASSERT_TRUE(node_.own.store().ForgetExpired(absl::Now() + absl::Hours(1)).ok());
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_THAT(objects_.Keys(), IsEmpty());
}

TEST_F(ArchiveTest, ARefThatExpiredAndWasForgottenDuringAnOutageGoesToo) {
  const std::string ref = node_.Put(kLong, "1");
  ASSERT_TRUE(node_.Copy().ok());
  node_.Expire(ref, Removal::kByAge);
  ASSERT_TRUE(node_.own.store().ForgetExpired(absl::Now() + absl::Hours(1)).ok());
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_THAT(objects_.Keys(), IsEmpty());
}

TEST_F(ArchiveTest, ExpiryOnOneNodeSparesTheSameRefOfAnother) {
  const std::string ref = node_.Put(kLong, "key");
  ASSERT_TRUE(node_.Copy().ok());
  ArchivingNode other(objects_, "b");
  ASSERT_EQ(other.Put(kLong, "key"), ref);
  ASSERT_TRUE(other.Copy().ok());
  node_.Expire(ref, Removal::kByAge);
  ASSERT_TRUE(node_.Copy().ok());
  EXPECT_EQ(Read(ref).value(), kLong);
}

TEST_F(ArchiveTest, ALoanIsNotTheNodesOwn) {
  const std::string ref = node_.Put(kLong, "1");
  ASSERT_TRUE(node_.Copy().ok());
  ASSERT_TRUE(Borrow(ref).ok());
  ArtifactStore& store = reader_.store();
  EXPECT_TRUE(store.FindReadable("local", ref).ok());
  EXPECT_TRUE(absl::IsNotFound(store.Find("local", ref).status()));
  EXPECT_TRUE(absl::IsNotFound(store.SetPinned("local", ref, true).status()));
  std::string position;
  EXPECT_THAT(store.List(position).value(), IsEmpty());
  EXPECT_EQ(store.UsedBytes("local").value(), 0);
}

TEST_F(ArchiveTest, AnotherTenantFindsNothing) {
  const std::string ref = node_.Put(kLong, "1", "job");
  ASSERT_TRUE(node_.Copy().ok());
  ASSERT_TRUE(Borrow(ref).ok());
  EXPECT_TRUE(absl::IsNotFound(reader_.store().FindReadable("other", ref).status()));
  EXPECT_TRUE(absl::IsNotFound(reader_.store().Open("other", ref).status()));
  EXPECT_TRUE(absl::IsNotFound(PinOrphan(archive_, "other", ref, true).status()));
  EXPECT_TRUE(absl::IsNotFound(Purge(PurgeOf({ref}), {}, "other").status()));
  EXPECT_EQ(Purge(PurgeOf({}, "job"), {}, "other")->purged(), 0);
  EXPECT_EQ(Read(ref).value(), kLong);
}

TEST_F(ArchiveTest, ANameThatIsNoRefReachesNoKey) {
  for (const char* name : {"", "../sessions/one", "a/b", "a?acl", "a b", "é"}) {
    EXPECT_FALSE(archive_.FindArtifact(name)->has_value());
    EXPECT_FALSE(archive_.FindSession(name)->has_value());
  }
  EXPECT_THAT(objects_.gets, IsEmpty());
}

TEST_F(ArchiveTest, BytesAreFetchedOnceAndOnlyIfAskedFor) {
  const std::string ref = node_.Put(kLong, "1");
  ASSERT_TRUE(node_.Copy().ok());
  ASSERT_TRUE(Borrow(ref, false).ok());
  EXPECT_EQ(BorrowedFiles(), 0);
  ASSERT_TRUE(Borrow(ref).ok());
  ASSERT_TRUE(PinOrphan(archive_, "local", ref, true).ok());
  ASSERT_TRUE(Borrow(ref, false).ok());
  EXPECT_TRUE(reader_.Open(ref)->record().artifact().pinned());
  EXPECT_EQ(Read(ref).value(), kLong);
  EXPECT_THAT(objects_.gets, Contains("frames/" + ref).Times(1));
}

TEST_F(ArchiveTest, DamagedFramesAreNeverServed) {
  const std::string ref = node_.Put(kLong, "1");
  ASSERT_TRUE(node_.Copy().ok());
  std::string& stored = objects_.objects["frames/" + ref].bytes;
  const std::string whole = stored;
  std::string flipped = whole;
  flipped[whole.find("hunter2")] = 'H';
  for (const std::string& damaged : {flipped, whole.substr(0, 50), whole + "x", std::string()}) {
    stored = damaged;
    EXPECT_TRUE(absl::IsDataLoss(Borrow(ref)));
    EXPECT_FALSE(reader_.Open(ref).ok());
    EXPECT_EQ(BorrowedFiles(), 0);
  }
}

TEST_F(ArchiveTest, ARecordIsCheckedBeforeItIsTrusted) {
  using Record = ArchivedRecords::Record;
  const std::string ref = node_.Put(kShort, "1");
  ASSERT_TRUE(node_.Copy().ok());
  const std::string key = "artifacts/" + ref;
  const std::string whole = objects_.objects[key].bytes;
  const auto content = [](Record& record) {
    return record.mutable_artifact()->mutable_artifact()->mutable_content();
  };
  for (const auto& edit : std::vector<std::function<void(Record&)>>{
           [&](Record& record) { content(record)->set_sha256(std::string(64, '0')); },
           [&](Record& record) { content(record)->set_size(1000); },
           [&](Record& record) { content(record)->set_ref("art_other"); },
           [](Record& record) { record.mutable_artifact()->set_frame_size(0); },
           [](Record& record) { record.mutable_artifact()->set_inline_frames(""); },
           [](Record& record) { record.Clear(); }}) {
    Edit(key, edit);
    EXPECT_TRUE(absl::IsDataLoss(Read(ref).status()));
    objects_.objects[key].bytes = whole;
  }
  Edit(key, [](Record& record) { record.set_version(2); });
  EXPECT_THAT(Read(ref).status().ToString(), HasSubstr("has version 2"));
}

TEST_F(ArchiveTest, OldLoansMakeRoomAndYoungOnesDoNot) {
  const std::string first = node_.Put(kLong, "1");
  const std::string second = node_.Put(kLong, "2");
  ASSERT_TRUE(node_.Copy().ok());

  loans_.emplace(directory_.path(), LoanLimits{.shortest = absl::Hours(1), .disk_bytes = 1});
  ASSERT_TRUE(Borrow(first).ok());
  EXPECT_TRUE(absl::IsResourceExhausted(Borrow(second)));
  EXPECT_TRUE(reader_.Open(first).ok());

  loans_.emplace(directory_.path(), LoanLimits{.shortest = {}, .longest = {}, .disk_bytes = 1});
  ASSERT_TRUE(Borrow(first).ok());
  ArtifactReader under_way = reader_.Open(first).value();
  ASSERT_TRUE(Borrow(second).ok());
  EXPECT_EQ(BorrowedFiles(), 1);
  EXPECT_EQ(under_way.Read(0, 1000).value(), kLong);
  loans_->EndOld();
  EXPECT_EQ(BorrowedFiles(), 0);
}

TEST_F(ArchiveTest, APurgeOfAGoneNodesSessionTakesItsQuotesToo) {
  const std::string ref = node_.SaveSession("one", v1::SESSION_STATE_SUCCEEDED);
  ASSERT_TRUE(node_.Copy().ok());
  ASSERT_TRUE(Borrow(ref).ok());
  v1::PurgeArtifactsRequest request = PurgeOf({}, "one");
  EXPECT_EQ(Purge(request, {"a"})->purged(), 0);
  request.set_dry_run(true);
  EXPECT_EQ(Purge(request, {"b"})->purged(), 1);
  EXPECT_TRUE(objects_.Holds(kShort));

  request.set_dry_run(false);
  const v1::PurgeArtifactsResponse response = Purge(request, {"b"}).value();
  EXPECT_EQ(response.purged(), 1);
  EXPECT_EQ(response.cleared_sessions(), 1);
  EXPECT_FALSE(objects_.Holds(kShort));
  EXPECT_EQ(ReasonOf(Read(ref).status()), "purged");
  EXPECT_EQ(BorrowedFiles(), 0);
}

TEST_F(ArchiveTest, RepeatingAPurgeCompletesIt) {
  for (const char* failing : {"gone/", "artifacts/", "frames/", "sessions/"}) {
    const std::string id(failing, 4);
    node_.SaveSession(id, v1::SESSION_STATE_SUCCEEDED);
    ASSERT_TRUE(node_.Copy().ok());
    Refuse(failing);
    EXPECT_TRUE(absl::IsUnavailable(Purge(PurgeOf({}, id)).status()));
    Recover();
    EXPECT_TRUE(Purge(PurgeOf({}, id)).ok());
    EXPECT_FALSE(objects_.Holds(kShort)) << failing;
  }
}

TEST_F(ArchiveTest, APurgeFindsFramesThatNeverGotTheirRecord) {
  node_.Put(kLong, "1", "job");
  Refuse("artifacts/");
  ASSERT_FALSE(node_.Copy().ok());
  ASSERT_TRUE(objects_.Holds(kShort));
  ASSERT_TRUE(Purge(PurgeOf({}, "job")).ok());
  EXPECT_FALSE(objects_.Holds(kShort));
}

TEST_F(ArchiveTest, APurgeKeepsToItsConditions) {
  const std::string pinned = node_.Put(kShort, "1", "job");
  const std::string plain = node_.Put(kShort, "2", "job");
  ASSERT_TRUE(node_.Copy().ok());
  ASSERT_TRUE(PinOrphan(archive_, "local", pinned, true).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(Purge({}).status()));
  EXPECT_TRUE(absl::IsNotFound(Purge(PurgeOf({plain, "art_zzz"})).status()));
  EXPECT_EQ(Purge(PurgeOf({plain}, "other"))->purged(), 0);
  v1::PurgeArtifactsRequest by_age;
  by_age.mutable_older_than()->set_seconds(3600);
  EXPECT_EQ(Purge(by_age)->purged(), 0);
  by_age.mutable_older_than()->set_seconds(0);
  const v1::PurgeArtifactsResponse response = Purge(by_age).value();
  EXPECT_EQ(response.purged(), 1);
  EXPECT_EQ(response.kept(), 1);
  EXPECT_EQ(Read(pinned).value(), kShort);
}

TEST_F(ArchiveTest, APinDoesNotUndoAPurgeThatOvertookIt) {
  const std::string ref = node_.Put(kShort, "1");
  ASSERT_TRUE(node_.Copy().ok());
  bool has_purged = false;
  objects_.before_change = [&](const std::string&) {
    return std::exchange(has_purged, true) ? absl::OkStatus() : Purge(PurgeOf({ref})).status();
  };
  EXPECT_EQ(ReasonOf(PinOrphan(archive_, "local", ref, true).status()), "purged");
  EXPECT_FALSE(objects_.Holds(kShort));
}

TEST_F(ArchiveTest, ASweepExpiresWhatAGoneNodeLeft) {
  const std::string ref = node_.SaveSession("one", v1::SESSION_STATE_SUCCEEDED);
  const std::string pinned = node_.Put(kLong, "1");
  ASSERT_TRUE(node_.own.store().SetPinned("local", pinned, true).ok());
  ASSERT_TRUE(node_.Copy().ok());
  ASSERT_TRUE(objects_.Put("frames/art_stray", "x").ok());
  ASSERT_TRUE(objects_.Put("owners/local/a/0-art_stray", "").ok());
  const auto sweep = [this](int days, const StoreConfig& config = {}) {
    return SweepArchive(archive_, config, absl::Now() + days * absl::Hours(24));
  };

  ASSERT_TRUE(sweep(1000, {.retention = absl::ZeroDuration()}).ok());
  ASSERT_TRUE(sweep(29).ok());
  EXPECT_THAT(objects_.Keys("frames/"), SizeIs(3));

  ASSERT_TRUE(sweep(31).ok());
  EXPECT_EQ(ReasonOf(Read(ref).status()), "expired");
  EXPECT_THAT(objects_.Keys("frames/"), ElementsAre("frames/" + pinned));
  EXPECT_TRUE(archive_.FindSession("one")->has_value());

  ASSERT_TRUE(sweep(121).ok());
  EXPECT_THAT(objects_.Keys(),
              ElementsAre(HasSubstr(pinned), HasSubstr(pinned), HasSubstr(pinned), "swept"));
}

TEST_F(ArchiveTest, AStoreWhoseClockIsBehindLosesNothing) {
  node_.SaveSession("one", v1::SESSION_STATE_SUCCEEDED);
  ASSERT_TRUE(node_.Copy().ok());
  for (auto& [key, object] : objects_.objects) object.written = absl::UnixEpoch();
  const size_t before = objects_.Keys().size();
  ASSERT_TRUE(SweepArchive(archive_, {}, absl::Now()).ok());
  EXPECT_THAT(objects_.Keys(), SizeIs(before + 1));
  EXPECT_THAT(objects_.Keys("gone/"), IsEmpty());
}

TEST_F(ArchiveTest, OneSweepServesAllNodes) {
  ASSERT_TRUE(SweepArchive(archive_, {}, absl::Now()).ok());
  ASSERT_TRUE(SweepArchive(archive_, {}, absl::Now() + absl::Hours(1)).ok());
  EXPECT_THAT(objects_.puts, ElementsAre("swept"));
}

}  // namespace
}  // namespace perch
