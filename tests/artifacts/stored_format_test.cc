// Keys, records and files as the first release writes them. Every later one must read these bytes.
#include <gtest/gtest.h>

#include "absl/strings/escaping.h"
#include "base/error_reason.h"
#include "base/ids.h"
#include "tests/artifacts/temporary_store.h"

namespace perch {
namespace {

constexpr char kContent[] = "one\ntwo\nthree";

// In hex. Each artifact has the content above, in frames of eight bytes.
constexpr char kFrames[] =
    "28b52ffd04484100006f6e650a74776f0ae6a60e4028b52ffd04482900007468726565140dab11";
constexpr char kInlineRecord[] =
    "0a700a500a0a6172745f696e6c696e65100d1a403035383035336438376338313864363939636465306630306436"
    "373062636130653163366164383537636161393735386561366135353664376336346663656510011a0a74657874"
    "2f706c61696e2003282732036a6f623a0308e807400112056c6f63616c20082a0a081510021a04e6a60e402a0808"
    "121a04140dab11322728b52ffd04484100006f6e650a74776f0ae6a60e4028b52ffd04482900007468726565140d"
    "ab114001";
constexpr char kFileRecord[] =
    "0a6c0a4e0a086172745f66696c65100d1a4030353830353364383763383138643639396364653066303064363730"
    "62636130653163366164383537636161393735386561366135353664376336346663656510011a0a746578742f70"
    "6c61696e2003282732036a6f623a0308e80712056c6f63616c20082a0a081510021a04e6a60e402a0808121a0414"
    "0dab114001";
constexpr char kPlainRecord[] =
    "0a6d0a4f0a096172745f706c61696e100d1a40303538303533643837633831386436393963646530663030643637"
    "3062636130653163366164383537636161393735386561366135353664376336346663656510011a0a746578742f"
    "706c61696e2003280d32036a6f623a0308e80712056c6f63616c20082a0e080810021a08c3f9c8c283a2b1f22a0c"
    "08051a088b5b9db0c13db24238014001";
constexpr char kPurgedRecord[] =
    "0a730a4e0a086172745f676f6e65100d1a4030353830353364383763383138643639396364653066303064363730"
    "62636130653163366164383537636161393735386561366135353664376336346663656510011a0a746578742f70"
    "6c61696e200332036a6f623a0308e8074a0308d00f5001580112056c6f63616c";

class StoredFormatTest : public ::testing::Test {
 protected:
  StoredFormatTest() {
    Batch batch;
    batch.Put("artifact/art_inline", absl::HexStringToBytes(kInlineRecord));
    batch.Put("artifact/art_file", absl::HexStringToBytes(kFileRecord));
    batch.Put("artifact/art_plain", absl::HexStringToBytes(kPlainRecord));
    batch.Put("artifact/art_gone", absl::HexStringToBytes(kPurgedRecord));
    batch.Put("artifact-age/000000003b9aca00art_file", "art_file");
    batch.Put("artifact-age/000000003b9aca00art_plain", "art_plain");
    batch.Put("artifact-gone/0000000077359400art_gone", "art_gone");
    batch.Put("artifact-loose/art_gone", "");
    batch.Put("quota/local", absl::HexStringToBytes("085b"));
    PERCH_CHECK(home_.database().Write(batch, Durability::kBuffered).ok());
    AddFile("fi/art_file", absl::HexStringToBytes(kFrames));
    AddFile("pl/art_plain", kContent);
    AddFile("go/art_gone", absl::HexStringToBytes(kFrames));
  }

  void AddFile(const std::string& name, const std::string& bytes) {
    const std::string path = JoinPath(store_.directory(), name);
    PERCH_CHECK(MakeDirectory(ParentOf(path)).ok() && WriteFile(path, bytes).ok());
  }

  TemporaryStore home_;
  ArtifactStore& store_ = home_.store();
};

TEST_F(StoredFormatTest, ReadsEachKindOfArtifact) {
  for (const std::string ref : {"art_inline", "art_file", "art_plain"}) {
    ArtifactReader reader = home_.Open(ref).value();
    const v1::Artifact& artifact = reader.record().artifact();
    EXPECT_EQ(reader.Read(0, 100).value(), kContent);
    EXPECT_EQ(reader.OffsetAfterLines(1).value(), 4);
    EXPECT_EQ(reader.artifact().sha256(), Sha256Hex(kContent));
    EXPECT_TRUE(reader.facts().is_text && reader.facts().is_utf8);
    EXPECT_EQ(reader.facts().kind, v1::CONTENT_KIND_EXACT);
    EXPECT_EQ(artifact.media_type(), "text/plain");
    EXPECT_EQ(artifact.lines(), 3);
    EXPECT_EQ(artifact.owner(), "job");
    EXPECT_EQ(artifact.pinned(), ref == "art_inline");
  }
  EXPECT_EQ(ReasonOf(home_.Open("art_gone").status()), "purged");
}

TEST_F(StoredFormatTest, ExpiresAndForgetsByTheIndexes) {
  std::string position;
  const auto old = store_.ListOlder(absl::FromUnixSeconds(1001), position).value();
  ASSERT_EQ(store_.Expire(old, ArtifactStore::Removal::kByAge).value().size(), 2);
  ASSERT_TRUE(store_.ForgetExpired(absl::FromUnixSeconds(2001)).ok());

  EXPECT_TRUE(store_.ListOlder(absl::FromUnixSeconds(1001), position = "").value().empty());
  EXPECT_EQ(store_.StoredBytes("local").value(), absl::HexStringToBytes(kFrames).size());
  EXPECT_FALSE(store_.Find("local", "art_gone").ok());
  for (const char* ref : {"art_file", "art_plain", "art_gone"})
    EXPECT_FALSE(PathExists(home_.FileOf(ref)));
}

TEST_F(StoredFormatTest, ASeedKeepsItsRef) {
  EXPECT_EQ(store_.Create("local", {}, "seed").value().ref(), "art_sjrp11ga3cz8nv3dxe0r");
}

}  // namespace
}  // namespace perch
