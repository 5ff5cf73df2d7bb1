#include <gmock/gmock.h>

#include <map>

#include "absl/strings/str_split.h"
#include "base/files.h"
#include "supervisor/cli/progress.h"
#include "supervisor/cli/render.h"
#include "supervisor/cli/render_traffic.h"
#include "supervisor/cli/wire_view.h"

namespace perch {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

const std::string kKey = "sk-ant-api03-" + std::string("Qx7Lm2Vb9Rt4Yp1Zc8Nd5Hs3Jf6Gw0KaEu");

class TrafficTest : public testing::Test {
 protected:
  TrafficTest() {
    session_.set_id("abc");
    session_.set_state(v1::SESSION_STATE_SUCCEEDED);
    session_.set_exit_reason(v1::EXIT_REASON_COMPLETED);
    session_.set_launched(true);
    session_.set_assigned_path(v1::PATH_CAVEMAN);
    session_.set_path(v1::PATH_CAVEMAN);
    traffic().set_effect(v1::PROXY_EFFECT_EXERCISED);
    traffic().set_retrieval_exposed(true);
    traffic().set_requests(4);
    traffic().set_calls(5);
    traffic().set_bytes_before(4096);
    traffic().set_bytes_after(1024);
  }

  v1::Traffic& traffic() { return *session_.mutable_traffic(); }

  void FallBack() {
    session_.clear_traffic();
    session_.set_path(v1::PATH_DIRECT);
    session_.set_path_reason(v1::PATH_REASON_DIGEST_MISMATCH);
    session_.set_path_detail("it has another digest");
  }

  void Store(v1::ArtifactRef& artifact, const std::string& ref, const std::string& content) {
    artifact.set_ref(ref);
    artifact.set_size(content.size());
    artifacts_[ref] = content;
  }

  // Serves artifacts in pieces that split lines and characters.
  ArtifactSource Source() {
    return [this](const std::string& ref, const PieceReceiver& receive) {
      if (!artifacts_.contains(ref)) return absl::NotFoundError("it has expired");
      for (const absl::string_view piece : absl::StrSplit(artifacts_[ref], absl::ByLength(7))) {
        PERCH_RETURN_IF_ERROR(receive(piece).status());
      }
      return absl::OkStatus();
    };
  }

  std::string Written() { return ReadAt(file_.get(), 0, 1 << 16).value(); }
  std::string Wire() {
    EXPECT_EQ(WriteWireText(session_, Source(), console_), absl::OkStatus());
    return Written();
  }

  v1::Session session_;
  std::map<std::string, std::string> artifacts_;
  const UniqueFd file_ = MemoryFile("").value();
  Console console_{file_.get(), {}};
};

TEST_F(TrafficTest, AResultSaysWhatTheProxyDid) {
  traffic().set_proxy_version("dev");
  traffic().set_shielded_strings(2);
  traffic().set_rewritten_blocks(3);
  traffic().mutable_added_latency()->set_nanos(10'000'000);
  traffic().set_cache_break_turn(3);
  EXPECT_EQ(RenderResult(session_, {}),
            "SUCCEEDED\n"
            "session  abc\n"
            "proxy    caveman dev: exercised\n"
            "traffic  4 requests, 5 provider calls\n"
            "bytes    4.0 KiB before, 1.0 KiB after (-75.0%)\n"
            "blocks   2 shielded, 3 rewritten\n"
            "latency  10ms added, 2.5ms a request\n"
            "cache    the proxy broke the prompt cache's prefix in request 3\n");
}

TEST_F(TrafficTest, OnlyAProxyWithoutRetrievalIsSaidToCompressLittle) {
  traffic().set_retrieval_exposed(false);
  EXPECT_THAT(RenderResult(session_, {}), HasSubstr("compresses little or nothing"));
  session_.set_path(v1::PATH_DIRECT);
  EXPECT_THAT(RenderResult(session_, {}), AllOf(HasSubstr("4 requests"), Not(HasSubstr("proxy"))));
}

TEST_F(TrafficTest, AOneSidedRouteIsLabelledAndClaimsNoSaving) {
  traffic().set_one_sided(true);
  EXPECT_THAT(Wire(),
              AllOf(HasSubstr("one-sided"), HasSubstr("unknown after"), Not(HasSubstr("%"))));
}

TEST_F(TrafficTest, AFallbackAndEachWarningAreSaidOnce) {
  FallBack();
  session_.add_warnings("your settings name \x1b[2Ja proxy");
  WarningView warnings(console_);
  warnings.Show(session_);
  warnings.Show(session_);
  EXPECT_EQ(Written(),
            "perch: warning: fell back to direct instead of caveman (digest mismatch): "
            "it has another digest\n"
            "perch: warning: your settings name a proxy\n");
  EXPECT_THAT(RenderResult(session_, {}), Not(HasSubstr("your settings")));
  EXPECT_THAT(RenderDetails(session_, {}),
              AllOf(HasSubstr("your settings name a proxy"), HasSubstr("it has another digest")));
}

TEST_F(TrafficTest, ABlockedSessionDidNotFallBack) {
  FallBack();
  session_.set_state(v1::SESSION_STATE_BLOCKED);
  session_.set_exit_reason(v1::EXIT_REASON_PATH_UNAVAILABLE);
  WarningView(console_).Show(session_);
  EXPECT_EQ(Written(), "");
  EXPECT_THAT(RenderResult(session_, {}),
              AllOf(HasSubstr("digest mismatch"), HasSubstr("it has another digest")));
}

TEST_F(TrafficTest, WireShowsEachRewriteAndWhatWasOnlyCounted) {
  traffic().set_rewritten_blocks(5);
  Store(*traffic().mutable_rewrites(), "r1",
        R"({"turn":2,"block":"tool result 1","before":"é\nb\n","after":"","newer":1})"
        "\n"
        R"({"turn":"3","block":"system","after":"x"})"
        "\n"
        R"({"turn":3,"block":"text","before":"y"})");
  EXPECT_THAT(Wire(), EndsWith("\nrequest 2: tool result 1\nbefore: 5 B\n- é\n- b\nafter: 0 B\n"
                               "\nrequest 3: system\n"
                               "before: nothing; the proxy added this block\nafter: 1 B\n+ x\n"
                               "\nrequest 3: text\n"
                               "before: 1 B\n- y\nafter: nothing; the proxy removed this block\n"
                               "\nCounted and not stored: 2 rewritten blocks.\n"));
}

TEST_F(TrafficTest, WireTextIsMaskedAndSafeForATerminal) {
  Store(*traffic().mutable_rewrites(), "r1",
        R"({"block":"\u001b]0;t\u0007a\nb","before":"\u001b[2J)" + kKey + "\"}\n");
  traffic().mutable_violation()->set_turn(2);
  Store(*traffic().mutable_violation()->mutable_before(), "v1", "one " + kKey);
  Store(*traffic().mutable_violation()->mutable_after(), "v2", "\x1b[31mtwo");
  EXPECT_THAT(Wire(), AllOf(HasSubstr("request 0: a b\n"), HasSubstr("- one [masked]\n"),
                            HasSubstr("after: v2 (8 B)\n+ two\n"), Not(HasSubstr("\x1b")),
                            Not(HasSubstr(kKey))));
}

TEST_F(TrafficTest, WireJsonIsTheSessionAndThenEachRewrite) {
  Store(*traffic().mutable_rewrites(), "r1",
        R"({"turn":1,"before":"a\r\n","after":")" + kKey + "\"}\n");
  ASSERT_TRUE(WriteWireJson(session_, Source(), console_).ok());
  const std::vector<std::string> lines = absl::StrSplit(Written(), '\n');
  EXPECT_THAT(lines,
              ElementsAre(HasSubstr(R"("id":"abc")"),
                          R"({"turn":"1","block":"","before":"a\r\n","after":"[masked]"})", ""));
}

TEST_F(TrafficTest, UnreadableRewritesAreAnErrorThatHidesNoViolation) {
  Store(*traffic().mutable_rewrites(), "r1", "{}\n{\"turn\n");
  Store(*traffic().mutable_violation()->mutable_before(), "v1", "evidence");
  EXPECT_EQ(WriteWireText(session_, Source(), console_).message(),
            "the rewrites in r1: line 2 is not a rewrite");
  EXPECT_THAT(Written(), HasSubstr("- evidence\n"));
  artifacts_.erase("r1");
  EXPECT_TRUE(absl::IsNotFound(WriteWireText(session_, Source(), console_)));
}

TEST_F(TrafficTest, LongEvidenceIsShownAroundItsFirstDifference) {
  const std::string same(5000, ' ');
  Store(*traffic().mutable_violation()->mutable_before(), "v1", same + "yes" + same);
  Store(*traffic().mutable_violation()->mutable_after(), "v2", same + "no" + same);
  EXPECT_THAT(Wire(), AllOf(HasSubstr(" yes "), HasSubstr(" no "), Not(HasSubstr(same))));
}

TEST_F(TrafficTest, WireSaysWhyThereIsNothingToShow) {
  EXPECT_THAT(Wire(), EndsWith("No block was rewritten.\n"));
  FallBack();
  EXPECT_THAT(Wire(), HasSubstr("had no gateway"));
  session_.set_state(v1::SESSION_STATE_RUNNING);
  EXPECT_THAT(Wire(), HasSubstr("has not ended"));
}

TEST_F(TrafficTest, ABypassIsNoFallback) {
  for (const auto& [reason, words] :
       {std::pair(v1::PATH_REASON_KNOWLEDGE_SELECTED, "(knowledge selected)"),
        {v1::PATH_REASON_KNOWLEDGE_IN_CHAT, "(knowledge in chat)"}}) {
    session_.clear_traffic();
    session_.set_path(v1::PATH_DIRECT);
    session_.set_path_reason(reason);

    EXPECT_THAT(RenderResult(session_, Style()),
                AllOf(HasSubstr("direct, bypassing caveman"), HasSubstr(words)));
    EXPECT_THAT(WarningsOf(session_), ElementsAre());
  }
}

TEST_F(TrafficTest, AWriteOfUnknownOutcomeIsNamedAndEachFaultIsAWarning) {
  v1::KnowledgeSource& docs = *session_.add_knowledge();
  docs.set_name("docs");
  docs.set_kind(v1::CONTENT_KIND_CONTEXT);
  docs.mutable_fault()->set_detail("\x1b[31mrefused " + kKey);
  v1::KnowledgeCall& read = *session_.add_knowledge_calls();
  read.set_source("team");
  read.set_tool("search");
  read.set_outcome(v1::CALL_OUTCOME_ANSWERED);
  read.mutable_result()->set_ref("the-ref");
  v1::KnowledgeCall& write = *session_.add_knowledge_calls();
  write.set_source("team");
  write.set_tool("remember");
  write.set_write(true);
  write.set_outcome(v1::CALL_OUTCOME_UNKNOWN);
  session_.set_knowledge_call_count(3);
  session_.set_degraded(true);

  EXPECT_THAT(
      RenderResult(session_, Style()),
      AllOf(HasSubstr("docs (context, down)"),
            HasSubstr("3, and among the first 2: 1 read, 1 write; 1 of unknown outcome"),
            HasSubstr("remember at team: 1 write may have been done"), Not(HasSubstr("the-ref"))));
  EXPECT_THAT(RenderDetails(session_, Style()),
              AllOf(HasSubstr("search at team: the-ref"), Not(HasSubstr(kKey))));
  EXPECT_THAT(
      WarningsOf(session_),
      ElementsAre(AllOf(HasSubstr("docs was down at the launch: refused"), Not(HasSubstr(kKey))),
                  "degraded: the source team failed a call"));
}

}  // namespace
}  // namespace perch
