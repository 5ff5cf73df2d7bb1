// Both ends of a model's connection, for timing whatever stands between them.
//
//   bench-relay serve              a provider that answers at once; prints its port
//   bench-relay ask TURNS URL...   asks each URL in turn; prints two medians for each, in
//                                  milliseconds: for a 400 KB request, and for a streamed event

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "routing/http/client.h"
#include "routing/http/server.h"

namespace perch {
namespace {

constexpr size_t kRequestBytes = 400'000;
constexpr int kEvents = 1000;
constexpr absl::string_view kStamp = "sent@";

int64_t Nanos() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

std::string Event(absl::string_view type, absl::string_view fields = "") {
  return absl::StrCat("event: ", type, "\ndata: {\"type\":\"", type, "\"", fields, "}\n\n");
}

void Answer(HttpStream& client, const HttpHead&) {
  const absl::StatusOr<std::string> body = client.ReadBody(1 << 20);
  if (!body.ok()) return;
  std::string unsent =
      Event("message_start", R"(,"message":{"usage":{"input_tokens":1}})") +
      Event("content_block_start", R"(,"index":0,"content_block":{"type":"text","text":""})");
  client.BeginResponse({.status = 200, .fields = {{"Content-Type", "text/event-stream"}}});
  for (int sent = 0; body->size() < 1000 && sent < kEvents; ++sent) {
    absl::SleepFor(absl::Microseconds(500));
    unsent += Event("content_block_delta",
                    absl::StrCat(R"(,"index":0,"delta":{"text":")", kStamp, Nanos(), R"("})"));
    client.Continue(std::exchange(unsent, ""), /*last=*/false).IgnoreError();
  }
  unsent += Event("content_block_stop", R"(,"index":0)") +
            Event("message_delta", R"(,"usage":{"output_tokens":1})") + Event("message_stop");
  client.Continue(unsent, /*last=*/true).IgnoreError();
}

// A prompt of 20 KB, then calls with results of 4 KB, of which every tenth has failed. The last
// ten are new on every turn.
std::string Conversation(int turn) {
  const auto text = [](int seed, size_t bytes) {
    std::string lines;
    for (int line = 0; lines.size() < bytes; ++line) {
      absl::StrAppend(&lines, "src/part", seed, ".cc:", line, R"(:   log(\"value\", total);\n)");
    }
    return lines;
  };
  std::string messages = absl::StrCat(R"({"role":"user","content":")", text(0, 20'000), "\"}");
  for (int call = 1; messages.size() < kRequestBytes; ++call) {
    const int id = messages.size() < kRequestBytes - 42'000 ? call : call + 1000 * (turn + 1);
    absl::StrAppend(&messages, R"(,{"role":"assistant","content":[{"type":"tool_use","id":"t)", id,
                    R"(","name":"Bash","input":{"command":"make"}}]},{"role":"user","content":[)",
                    R"({"type":"tool_result","tool_use_id":"t)", id, R"(","is_error":)",
                    call % 10 == 0 ? "true" : "false", R"(,"content":")", text(id, 4000), "\"}]}");
  }
  return messages;
}

// Returns how long the request took, and adds how long each stamped event did.
int64_t Ask(HttpClient& server, absl::string_view messages, std::vector<int64_t>& events) {
  const HttpHead head{.method = "POST",
                      .target = server.url().path + "/v1/messages",
                      .fields = {{"Content-Type", "application/json"},
                                 {"x-api-key", "sk-ant-made-up-for-a-benchmark"}}};
  const std::string body =
      absl::StrCat(R"({"model":"claude-sonnet-4-5","stream":true,"messages":[)", messages, "]}");
  const int64_t start = Nanos();
  std::unique_ptr<HttpStream> stream = server.Send(head, body, {}).value();
  PERCH_CHECK(stream->ReadResponse(head.method).value().status == 200);
  for (std::string piece; !stream->received(); piece.clear()) {
    PERCH_CHECK(stream->ReadSome(piece).ok());
    const int64_t now = Nanos();
    for (const absl::string_view rest : absl::StrSplit(piece, kStamp)) {
      if (int64_t sent = 0; absl::SimpleAtoi(rest.substr(0, rest.find('"')), &sent)) {
        events.push_back(now - sent);
      }
    }
  }
  server.Release(std::move(stream));
  return Nanos() - start;
}

double MedianMilliseconds(std::vector<int64_t> nanos) {
  std::ranges::sort(nanos);
  return static_cast<double>(nanos.at(nanos.size() / 2)) / 1e6;
}

void Compare(int turns, const std::vector<std::string>& urls) {
  struct Way {
    std::unique_ptr<HttpClient> client;
    std::vector<int64_t> requests;
    std::vector<int64_t> events;
  };
  std::vector<Way> ways;
  ways.reserve(urls.size());
  for (const std::string& url : urls) {
    ways.push_back(
        {std::make_unique<HttpClient>(Url::Parse(url).value(), std::nullopt, absl::Seconds(10))});
  }
  for (int turn = 0; turn < turns; ++turn) {
    const std::string messages = Conversation(turn);
    for (Way& way : ways) way.requests.push_back(Ask(*way.client, messages, way.events));
  }
  for (Way& way : ways) {
    Ask(*way.client, R"({"role":"user","content":"Talk."})", way.events);
    std::printf("%f %f\n", MedianMilliseconds(way.requests), MedianMilliseconds(way.events));
  }
}

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (int turns = 0; arguments.size() > 2 && absl::SimpleAtoi(arguments[1], &turns)) {
    perch::Compare(turns, {arguments.begin() + 2, arguments.end()});
    return 0;
  }
  perch::Listener listener = perch::Listener::Open().value();
  std::printf("%d\n", listener.port);
  std::fflush(stdout);
  perch::ServeForEver(std::move(listener), perch::Answer);
  pause();
}
