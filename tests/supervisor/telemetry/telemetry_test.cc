#include <gmock/gmock.h>
#include <google/protobuf/descriptor.h>
#include <gtest/gtest.h>

#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "supervisor/telemetry/log.h"
#include "supervisor/telemetry/metrics.h"

namespace perch {
namespace {

using google::protobuf::FieldDescriptor;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

template <typename Value>
concept MayBeALabel = requires { typename Counter<Value>; };
template <typename Value>
concept CountsAnAgent =
    requires(Metrics metrics, Value value) { metrics.sessions_accepted.Add(1, value); };
template <typename Event>
concept MayBeAnEvent = requires(Event event) { LogInfo(event); };

static_assert(MayBeALabel<v1::Path> && MayBeALabel<ExecutorKind>);
static_assert(!MayBeALabel<std::string> && !MayBeALabel<const char*> && !MayBeALabel<int>);
static_assert(CountsAnAgent<ExecutorKind>);
static_assert(!CountsAnAgent<std::string> && !CountsAnAgent<const char*> && !CountsAnAgent<int> &&
              !CountsAnAgent<v1::Path>);
static_assert(!std::is_constructible_v<LabelValues, Literal>);
static_assert(MayBeAnEvent<Literal> && !MayBeAnEvent<std::string>);

std::map<std::string, double> Samples(const Metrics& metrics) {
  std::map<std::string, double> samples;
  const std::vector<std::string> lines =
      absl::StrSplit(metrics.registry.Text(), '\n', absl::SkipEmpty());
  for (const std::string& line : lines) {
    const size_t space = line.rfind(' ');
    if (line[0] != '#') samples[line.substr(0, space)] = std::stod(line.substr(space));
  }
  return samples;
}

// Gives every string `marker`, and every enum any value, one past its last included.
void Fill(google::protobuf::Message& message, const std::string& marker, std::mt19937& random) {
  const auto& reflection = *message.GetReflection();
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const FieldDescriptor* field = message.GetDescriptor()->field(index);
    const bool repeated = field->is_repeated();
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      Fill(repeated ? *reflection.AddMessage(&message, field)
                    : *reflection.MutableMessage(&message, field),
           marker, random);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      repeated ? reflection.AddString(&message, field, marker)
               : reflection.SetString(&message, field, marker);
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_ENUM && !repeated) {
      const int count = field->enum_type()->value_count();
      reflection.SetEnumValue(&message, field, static_cast<int>(random() % (count + 1)));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT64 && !repeated) {
      reflection.SetUInt64(&message, field, random() % 1000);
    }
  }
}

TEST(MetricsTest, TenThousandSessionsWithMarkersEverywhereAddNoSeries) {
  Metrics metrics;
  const size_t at_start = Samples(metrics).size();
  std::mt19937 random(1);

  for (int count = 0; count < 10'000; ++count) {
    v1::Session session;
    Fill(session, absl::StrCat("marker", count), random);
    if (count % 2 == 0) session.mutable_spec()->mutable_agent()->set_name(session.key());
    metrics.CountAdmission(session, absl::UnixEpoch());
    metrics.CountLaunch(session, absl::UnixEpoch());
    metrics.CountEnd(session, absl::UnixEpoch());
  }

  EXPECT_EQ(Samples(metrics)["perch_queue_wait_seconds_count"], 10'000);
  EXPECT_EQ(Samples(metrics).size(), at_start);
  EXPECT_LE(at_start, kMaxSeries);
  EXPECT_THAT(metrics.registry.Text(), Not(HasSubstr("marker")));
}

TEST(MetricsTest, OnlyThePublicApisMethodsAreCounted) {
  Metrics metrics;
  for (const char* path : {"/perch.v1.SessionService/marker", "/grpc.health.v1.Health/Check", ""}) {
    EXPECT_EQ(FindRpcMethod(path), std::nullopt);
  }
  const RpcMethod method = FindRpcMethod("/perch.v1.CanaryService/HaltArm").value_or(RpcMethod{});

  metrics.CountCall(method, absl::StatusCode::kDataLoss);

  EXPECT_EQ(Samples(metrics)[R"(perch_rpc_calls_total{method="HaltArm",result="failed"})"], 1);
  EXPECT_EQ(Samples(metrics)[R"(perch_rpc_errors_total{code="data_loss"})"], 1);
}

TEST(MetricsTest, ABlockedSessionIsNoFallbackAndACancelledOneStillHasItsViolation) {
  Metrics metrics;
  v1::Session blocked;
  blocked.set_assigned_path(v1::PATH_HEADROOM);
  blocked.set_path_reason(v1::PATH_REASON_DIGEST_MISMATCH);
  v1::Session cancelled;
  cancelled.set_path(v1::PATH_CAVEMAN);
  cancelled.set_exit_reason(v1::EXIT_REASON_CANCELLED);
  cancelled.mutable_traffic()->mutable_violation()->set_reason(
      v1::EXIT_REASON_VIOLATION_CONTENT_LOST);

  metrics.CountEnd(blocked, absl::FromUnixSeconds(5));
  metrics.CountEnd(cancelled, absl::FromUnixSeconds(7));

  const std::map<std::string, double> samples = Samples(metrics);
  EXPECT_EQ(samples.at(R"(perch_fallbacks_total{path="headroom",reason="digest_mismatch"})"), 0);
  EXPECT_EQ(samples.at(R"(perch_digest_checks_total{program="headroom",result="mismatch"})"), 1);
  EXPECT_EQ(samples.at(R"(perch_violations_total{path="caveman",reason="violation_content_lost"})"),
            1);
  EXPECT_EQ(samples.at("perch_last_violation_timestamp_seconds"), 7);
}

std::string LogOfAStoreError(bool json) {
  SetLogFormat(json);
  testing::internal::CaptureStderr();
  LogWarning("held up",
             {{"id", "a1"},
              {"name", "a \"marker\"\n"},
              {"cause", "the store failed: \"/marker\\\xff\n\x1b[2J: Input/output error"}});
  return testing::internal::GetCapturedStderr();
}

TEST(LogTest, TextKeepsOnlyWordsAndKnownPhrases) {
  EXPECT_THAT(
      LogOfAStoreError(false),
      EndsWith(
          "Z warning held up id=a1 name=withheld cause=the store failed: Input/output error\n"));
}

TEST(LogTest, JsonIsValidWhateverAnErrorSays) {
  nlohmann::json line = nlohmann::json::parse(LogOfAStoreError(true));

  EXPECT_EQ(line.erase("time"), 1);
  EXPECT_EQ(line.dump(), R"({"cause":"the store failed: Input/output error","event":"held up",)"
                         R"("id":"a1","level":"warning","name":"withheld"})");
}

}  // namespace
}  // namespace perch
