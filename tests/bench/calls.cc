// Both ends of an MCP call, for timing whatever stands between them.
//
//   bench-calls serve               a server whose tool returns 4 KB at once; prints its port
//   bench-calls ask URL TOKEN ...   calls it at each URL in turn; prints each median in
//   milliseconds

#include <algorithm>
#include <cstdio>

#include "absl/strings/match.h"
#include "base/steady_time.h"
#include "routing/http/client.h"
#include "routing/http/server.h"
#include "routing/knowledge/json_rpc.h"
#include "routing/knowledge/mcp_endpoint.h"

namespace perch {
namespace {

constexpr int kCalls = 2000;

class Search final : public ToolServer {
 public:
  std::string ListTools() const override { return R"([{"name":"search","inputSchema":{}}])"; }
  std::string CallTool(const std::string&, JsonSpan, const std::atomic<bool>&) override {
    return result_;
  }

 private:
  const std::string result_ = TextResult(std::string(4000, 'x'), /*is_error=*/false);
};

absl::Duration TimeCall(HttpClient& server, const std::string& token) {
  const HttpHead head{.method = "POST",
                      .target = server.url().path,
                      .fields = {{"Authorization", "Bearer " + token}}};
  const absl::Time start = SteadyNow();
  auto stream = server.Send(head, RpcRequest(1, "tools/call", R"({"name":"search"})"), {}).value();
  PERCH_CHECK(stream->ReadResponse(head.method).ok());
  PERCH_CHECK(absl::StrContains(stream->ReadBody(1 << 20).value(), "xxxx"));
  server.Release(std::move(stream));
  return SteadyNow() - start;
}

void Compare(const std::vector<std::string>& urls_and_tokens) {
  std::vector<std::unique_ptr<HttpClient>> clients;
  for (size_t at = 0; at + 1 < urls_and_tokens.size(); at += 2) {
    clients.push_back(std::make_unique<HttpClient>(Url::Parse(urls_and_tokens[at]).value(),
                                                   std::nullopt, absl::Seconds(10)));
  }
  std::vector<std::vector<absl::Duration>> times(clients.size());
  for (size_t call = 0; call < kCalls * clients.size(); ++call) {
    const size_t way = call % clients.size();
    times[way].push_back(TimeCall(*clients[way], urls_and_tokens[2 * way + 1]));
  }
  for (std::vector<absl::Duration>& way : times) {
    std::ranges::sort(way);
    std::printf("%f\n", absl::ToDoubleMilliseconds(way[kCalls / 2]));
  }
}

}  // namespace
}  // namespace perch

int main(int argc, char** argv) {
  if (argc > 2) {
    perch::Compare({argv + 2, argv + argc});
    return 0;
  }
  perch::Search search;
  perch::McpEndpoint endpoint(search);
  perch::Listener listener = perch::Listener::Open().value();
  std::printf("%d\n", listener.port);
  std::fflush(stdout);
  perch::ServeForEver(
      std::move(listener),
      [&endpoint](perch::HttpStream& client, const auto& head) { endpoint.Serve(client, head); });
  pause();
}
