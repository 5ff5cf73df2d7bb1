#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <random>

#include "artifacts/store/scrub.h"
#include "base/sha256.h"
#include "base/text.h"
#include "tests/artifacts/temporary_store.h"

namespace perch {
namespace {

std::string RandomBytes(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

std::string RefOf(const ArtifactStore::Record& record) { return record.artifact().content().ref(); }

TEST(StoreTest, ReturnsEveryRangeAroundEveryBoundary) {
  TemporaryStore store;
  for (const size_t size : {0, 1, 16'000, 17'000, (1 << 20) - 1, 1 << 20, (2 << 20) + 1}) {
    const std::string content = RandomBytes(size);
    ArtifactReader reader = store.Put(content, {}, 300'001);
    EXPECT_EQ(reader.artifact().sha256(), Sha256Hex(content));
    EXPECT_TRUE(reader.Read(0, size + 1).value() == content) << size;
    for (const size_t offset : {size / 2, size - std::min<size_t>(size, 3), size}) {
      EXPECT_EQ(reader.Read(offset, 10).value(), content.substr(offset, 10));
    }
  }
}

RC_GTEST_PROP(StoreTest, ReturnsWhatWasPutInAnyPieces,
              (const std::string& content, uint8_t piece, uint8_t offset, uint8_t length)) {
  static TemporaryStore store(kTinyFrames);
  ArtifactReader reader = store.Put(content, {}, piece + 1);
  RC_TAG(reader.record().has_inline_frames() ? "inline" : "file");
  RC_ASSERT(reader.Read(0, content.size() + 1).value() == content);
  RC_ASSERT(reader.Read(offset, length).value() ==
            std::string(absl::ClippedSubstr(content, offset, length)));
  RC_ASSERT(reader.facts().is_utf8 == IsValidUtf8(content));
  RC_ASSERT(reader.artifact().sha256() == Sha256Hex(content));
}

RC_GTEST_PROP(StoreTest, FindsEveryLine, ()) {
  static TemporaryStore store(kTinyFrames);
  const auto content = *rc::gen::container<std::string>(rc::gen::element('a', 'b', '\n'));
  ArtifactReader reader = store.Put(content);
  uint64_t lines = 0;
  for (size_t at = 0; at < content.size(); ++at) {
    RC_ASSERT(reader.LineFeedsBefore(at).value() == lines);
    if (content[at] != '\n' && at + 1 < content.size()) continue;
    ++lines;
    RC_ASSERT(reader.OffsetAfterLines(lines).value() == at + 1);
  }
  RC_ASSERT(reader.record().artifact().lines() == lines);
}

TEST(StoreTest, FindsLinesOnBothSidesOfAFrame) {
  // Lines of 16 bytes, so that one ends exactly where the first frame does.
  std::string content;
  for (int line = 0; line < 70'000; ++line) content += "fifteen letters\n";
  TemporaryStore store;
  ArtifactReader reader = store.Put(content + "last");

  EXPECT_EQ(reader.record().artifact().lines(), 70'001);
  for (const uint64_t count : {0, 1, 65'535, 65'536, 65'537, 70'000}) {
    EXPECT_EQ(reader.OffsetAfterLines(count).value(), count * 16);
    EXPECT_EQ(reader.LineFeedsBefore(count * 16).value(), count);
  }
  EXPECT_EQ(reader.OffsetAfterLines(70'001).value(), reader.size());
}

TEST(StoreTest, ACharacterAcrossTwoFramesIsStillUtf8) {
  TemporaryStore store;
  const std::string padding((1 << 20) - 1, 'x');
  EXPECT_TRUE(store.Put(padding + "日本").facts().is_utf8);
  EXPECT_FALSE(store.Put(padding + "\xe6" + "abcd").facts().is_utf8);
}

TEST(StoreTest, ContentIsJudgedByAllOfIt) {
  TemporaryStore store;
  EXPECT_TRUE(store.Put(RandomBytes(300'000) + std::string(4 << 20, 'x')).facts().is_text);
  EXPECT_FALSE(store.Put(std::string(1 << 20, 'x') + RandomBytes(1 << 20)).facts().is_text);
  EXPECT_TRUE(store.Put("%PDF-1.4 parse error\n").facts().is_text);
  EXPECT_EQ(store.Put("%PDF-1.4\n%\xe2\xe3\n").record().artifact().media_type(), "application/pdf");
}

TEST(StoreTest, SealingAgainChargesOnceAndKeepsThePin) {
  TemporaryStore home;
  ArtifactStore& store = home.store();
  const auto seal = [&] {
    const FinishedArtifact finished = home.Write(RandomBytes(50'000), "seed");
    EXPECT_TRUE(store.Commit({finished}, {}).ok());
    return finished.record;
  };
  const ArtifactStore::Record record = seal();
  ASSERT_TRUE(store.SetPinned("local", RefOf(record), true).ok());
  seal();

  EXPECT_EQ(store.StoredBytes("local").value(), record.artifact().stored_bytes());
  EXPECT_TRUE(store.Expire({record}, ArtifactStore::Removal::kByAge).value().empty());
  ASSERT_TRUE(store.SetPinned("local", RefOf(record), false).ok());
  ASSERT_TRUE(store.Expire({record}, ArtifactStore::Removal::kByAge).ok());
  EXPECT_EQ(store.StoredBytes("local").value(), 0);
  EXPECT_FALSE(PathExists(home.FileOf(RefOf(record))));
}

TEST(StoreTest, AnUncommittedArtifactIsHeldAndCountedUntilItIsDropped) {
  TemporaryStore home;
  ArtifactStore& store = home.store();
  const std::string kept = home.Put(RandomBytes(50'000)).artifact().ref();
  const uint64_t stored = store.StoredBytes("local").value();
  FinishedArtifact finished = home.Write(RandomBytes(50'000), "seed");
  const std::string file = home.FileOf(RefOf(finished.record));

  ASSERT_TRUE(store.RemoveOrphans().ok());
  EXPECT_TRUE(PathExists(file));
  EXPECT_EQ(store.UsedBytes("local").value(), 2 * stored);
  EXPECT_TRUE(absl::IsAborted(store.Create("local", {}, "seed").status()));

  finished = {};
  ASSERT_TRUE(store.RemoveOrphans().ok());
  EXPECT_FALSE(PathExists(file));
  EXPECT_EQ(store.UsedBytes("local").value(), stored);
  EXPECT_TRUE(PathExists(home.FileOf(kept)));
}

TEST(StoreTest, AnAbandonedSecondSealingCostsTheFirstNothing) {
  TemporaryStore home;
  const std::string content = RandomBytes(50'000);
  ASSERT_TRUE(home.store().Commit({home.Write(content, "seed")}, {}).ok());
  const std::string ref = RefOf(home.Write(content, "seed").record);

  ASSERT_TRUE(home.store().RemoveOrphans().ok());
  EXPECT_TRUE(home.Open(ref).value().Read(0, content.size()).value() == content);
}

TEST(StoreTest, ACancelledReaderLoadsNoMoreFrames) {
  TemporaryStore store(kTinyFrames);
  ArtifactReader reader = store.Put(std::string(100, 'x'));
  int loads = 0;
  reader.StopWhen([&loads] { return ++loads > 2; });
  EXPECT_TRUE(absl::IsCancelled(reader.Read(0, 100).status()));
  EXPECT_EQ(loads, 3);
}

TEST(StoreTest, FramesThatChangedPlacesAreDataLoss) {
  TemporaryStore store({.frame_size = 1000, .max_inline_bytes = 0});
  const std::string ref = store.Put(RandomBytes(2000)).artifact().ref();
  std::string stored = ReadFile(store.FileOf(ref), 1 << 20).value();
  std::ranges::rotate(stored, stored.begin() + std::ssize(stored) / 2);
  ASSERT_TRUE(WriteFile(store.FileOf(ref), stored).ok());

  EXPECT_TRUE(absl::IsDataLoss(store.Open(ref).value().Read(0, 10).status()));
}

TEST(ScrubTest, ReadsALargeArtifactInBoundedSteps) {
  TemporaryStore home({.frame_size = 100});
  home.Put(RandomBytes(1000));
  v1::ScrubStoreResponse last;
  for (Scrub scrub(home.store(), /*step_bytes=*/200); !scrub.done();) {
    const v1::ScrubStoreResponse step = scrub.Next().value();
    EXPECT_LE(step.bytes() - last.bytes(), 200);
    EXPECT_TRUE(step.damage().empty());
    last = step;
  }
  EXPECT_EQ(last.bytes(), 1000);
  EXPECT_EQ(last.artifacts(), 1);
}

TEST(StoreTest, HashesWithSha256) {
  EXPECT_EQ(TemporaryStore().Put("abc").artifact().sha256(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(StoreTest, DamageIsDataLossAndNeverWrongBytes) {
  TemporaryStore store;
  const std::string content = RandomBytes(100'000);
  const std::string ref = store.Put(content).artifact().ref();
  const std::string stored = ReadFile(store.FileOf(ref), 1 << 20).value();
  const auto read = [&]() -> absl::Status {
    PERCH_ASSIGN_OR_RETURN(ArtifactReader reader, store.Open(ref));
    return reader.Read(0, content.size()).status();
  };

  std::string flipped = stored;
  flipped[flipped.size() / 2] ^= 1;
  for (const std::string& damaged : {flipped, stored.substr(0, stored.size() - 1)}) {
    ASSERT_TRUE(WriteFile(store.FileOf(ref), damaged).ok());
    EXPECT_TRUE(absl::IsDataLoss(read()));
  }
  ASSERT_TRUE(RemoveTree(store.FileOf(ref)).ok());
  EXPECT_TRUE(absl::IsDataLoss(read()));
}

}  // namespace
}  // namespace perch
