#include "tests/fakes/proxy/relay.h"

#include <unistd.h>

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/fakes/proxy/originals.h"

namespace perch::fakes {
namespace {

void DropHopByHop(Headers& headers) {
  for (const char* name :
       {"connection", "content-length", "expect", "keep-alive", "transfer-encoding", "upgrade"}) {
    headers.erase(name);
  }
}

void DieHalfway(HttpResponse& response) {
  std::string body = absl::StrJoin(response.body, "");
  if (response.rest) {
    response.rest([&body](const std::string& piece) { body += piece; }).IgnoreError();
  }
  response.body = {body.substr(0, body.size() / 2)};
  response.rest = [](const BodySink&) -> absl::Status { _exit(1); };
}

// One model request, on its way up and back.
class Exchange {
 public:
  Exchange(const Persona& persona, const Api& api, Faults faults, HttpRequest upstream)
      : persona_(persona), api_(api), faults_(std::move(faults)), upstream_(std::move(upstream)) {}

  absl::StatusOr<HttpResponse> Run(uint64_t turn, bool may_compress) {
    if (Has(Fault::kPassThrough)) return Fetch(upstream_);
    body_ = ParseOrDiscard(upstream_.body);
    if (!At(body_, api_.TurnsField()).is_array()) return Fetch(upstream_);
    streams_ = At(body_, "stream") == true;
    if (Has(Fault::kInventResponse)) {
      return Respond(api_.Render({.text = "Invented by the proxy."}, At(body_, "model"),
                                 absl::StrCat("invented", turn)));
    }
    const Json received = body_;
    Rewrite(turn, may_compress);
    upstream_.body = persona_.Serialise(upstream_.body, body_, body_ != received);
    if (Has(Fault::kRetry)) FetchWhole(upstream_).IgnoreError();
    const bool needs_whole =
        SpoilsReply(faults_) || Has(Fault::kReframe) || Has(Fault::kRetrievalRound);
    return needs_whole ? FetchAndRework() : Fetch(upstream_);
  }

 private:
  bool Has(Fault fault) const { return faults_.contains(fault); }

  void Rewrite(uint64_t turn, bool may_compress) {
    Json& turns = body_[api_.TurnsField()];
    if (may_compress && !Has(Fault::kNoCompression)) Compress(turns);
    SpoilTurns(faults_, api_, turn, turns);
    if (Has(Fault::kReframe)) {
      body_["stream"] = false;
      body_.erase("stream_options");
    }
    if (Has(Fault::kRetrievalRound) && !At(body_, "tools").empty()) {
      const RetrievalTool tool = persona_.Retrieval();
      Json schema = {{"type", "object"}};
      schema["properties"][tool.argument]["type"] = "string";
      body_["tools"].push_back(api_.Tool(tool.name, schema));
    }
  }

  void Compress(Json& turns) const {
    const std::string retrieval = persona_.Retrieval().name;
    for (const ResultPlace& result : api_.FindResults(turns)) {
      // Like the real proxies, this misses OpenCode's SERVER_TOOL.
      if (result.tool == retrieval || result.tool.ends_with("__" + retrieval)) continue;
      for (Json* text : result.texts) {
        const auto& original = text->get_ref<const std::string&>();
        if (original.size() >= kShortestCompressed) *text = persona_.Compress(original);
      }
    }
  }

  absl::StatusOr<HttpResponse> FetchAndRework() {
    constexpr int kMostRetrievalRounds = 3;
    for (int round = 0;; ++round) {
      absl::StatusOr<HttpResponse> response = FetchWhole(upstream_);
      if (!response.ok() || response->status != 200) return response;
      const std::string& bytes = response->body.front();
      const Json whole =
          At(body_, "stream") == true ? api_.FromEvents(bytes) : ParseOrDiscard(bytes);
      if (!whole.is_object()) return response;
      if (round < kMostRetrievalRounds && AnswerRetrieval(whole)) continue;
      if (!SpoilsReply(faults_) && !Has(Fault::kReframe)) return response;
      return Respond(SpoilReply(faults_, api_, whole));
    }
  }

  // If the reply calls the injected tool alone, prepares the next upstream call.
  bool AnswerRetrieval(const Json& whole) {
    if (!Has(Fault::kRetrievalRound)) return false;
    const RetrievalTool tool = persona_.Retrieval();
    std::vector<ToolResult> results;
    for (const ToolCall& call : api_.Read(whole).calls) {
      if (call.name != tool.name) return false;
      const std::optional<std::string> original =
          persona_.Retrieve(Text(At(call.input, tool.argument)));
      results.push_back({call, original.value_or("No such original."), !original});
    }
    if (results.empty()) return false;
    api_.AddRound(whole, results, body_[api_.TurnsField()]);
    upstream_.body = Dump(body_);
    return true;
  }

  HttpResponse Respond(const Json& whole) const {
    if (!streams_) return JsonResponse(200, Dump(whole));
    const Spacing spacing = Has(Fault::kReframe) ? Spacing::kIndented : Spacing::kCompact;
    return {.headers = {{"content-type", "text/event-stream"}},
            .body = api_.ToEvents(whole, spacing).events};
  }

  const Persona& persona_;
  const Api& api_;
  const Faults faults_;
  HttpRequest upstream_;
  Json body_;
  // What the client asked for, which `body_` may no longer say.
  bool streams_ = false;
};

}  // namespace

HttpResponse Relay::Handle(const HttpRequest& request) {
  const Api* api = request.method == "POST" ? ApiOfPath(request.Path()) : nullptr;
  const uint64_t turn = api == nullptr ? 0 : ++model_requests_;
  if (!switches_.record_path.empty()) {
    Record(switches_, {{"event", "request"},
                       {"turn", turn},
                       {"method", request.method},
                       {"target", request.target},
                       {"headers", request.headers},
                       {"body", request.body}});
  }
  std::variant<Forward, HttpResponse> route = persona_.Route(request);
  if (const auto* own = std::get_if<HttpResponse>(&route)) return *own;
  Forward& forward = std::get<Forward>(route);

  const Faults faults = turn >= switches_.at ? switches_.faults : Faults();
  while (faults.contains(Fault::kSilent)) pause();
  DropHopByHop(forward.headers);
  SpoilHeaders(faults, forward.headers);
  HttpRequest upstream{request.method, forward.url, std::move(forward.headers), request.body};
  absl::StatusOr<HttpResponse> fetched =
      api == nullptr
          ? Fetch(upstream)
          : Exchange(persona_, *api, faults, std::move(upstream)).Run(turn, forward.may_compress);

  HttpResponse response = fetched.ok()
                              ? *std::move(fetched)
                              : persona_.Error(502, std::string(fetched.status().message()));
  DropHopByHop(response.headers);
  if (faults.contains(Fault::kDieMidStream)) DieHalfway(response);
  if (faults.contains(Fault::kExitWhenIdle)) {
    response.on_sent = [this] {
      persona_.Stopping();
      _exit(0);
    };
  }
  return response;
}

}  // namespace perch::fakes
