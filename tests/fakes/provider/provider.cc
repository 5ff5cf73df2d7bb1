#include "tests/fakes/provider/provider.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <iostream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/fakes/wire/api.h"

namespace perch::fakes {
namespace {

constexpr const char* kRedacted = "[redacted]";

std::string Credential(const HttpRequest& request) {
  if (std::string key = Header(request.headers, "x-api-key"); !key.empty()) return key;
  const std::string authorization = Header(request.headers, "authorization");
  const size_t space = authorization.find(' ');
  return space == std::string::npos ? authorization : authorization.substr(space + 1);
}

bool MayHoldSecret(const std::string& header) {
  constexpr std::array kWords = {"auth", "key", "token", "cookie", "secret", "account"};
  return std::ranges::any_of(
      kWords, [&header](const char* word) { return absl::StrContains(header, word); });
}

Json LogEntry(const HttpRequest& request, unsigned status) {
  // An agent that prints its environment sends its own key in the body. A very
  // short key is no real one, and masking it would garble ordinary words.
  constexpr size_t kShortestMaskedKey = 8;
  const std::string credential = Credential(request);
  const auto mask = [&credential](const std::string& text) {
    if (credential.size() < kShortestMaskedKey) return text;
    return absl::StrReplaceAll(text, {{credential, kRedacted}});
  };
  Json headers = Json::object();
  for (const auto& [name, value] : request.headers) {
    headers[name] = MayHoldSecret(name) ? kRedacted : mask(value);
  }
  // The query is left out, since some clients put a key there.
  return {{"method", request.method},
          {"path", mask(request.Path())},
          {"headers", headers},
          {"body", mask(request.body)},
          {"status", status}};
}

const char* ErrorType(unsigned status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 429:
      return "rate_limit_error";
    case 529:
      return "overloaded_error";
    default:
      return status < 500 ? "invalid_request_error" : "api_error";
  }
}

// Clients of both APIs understand this shape.
HttpResponse Error(unsigned status, const std::string& message) {
  return JsonResponse(
      status,
      Dump({{"type", "error"}, {"error", {{"type", ErrorType(status)}, {"message", message}}}}));
}

// Codex's default model lists its tools in an input item.
std::vector<Json> OfferedTools(const Json& body) {
  std::vector<Json> tools;
  const auto collect = [&tools](const Json& holder) {
    if (!holder.contains("tools") || !holder["tools"].is_array()) return;
    tools.insert(tools.end(), holder["tools"].begin(), holder["tools"].end());
  };
  collect(body);
  if (body.contains("input")) std::ranges::for_each(body["input"], collect);
  return tools;
}

// A read-only agent does not offer its shell, but must still get the call in
// order to refuse it. Hence OpenCode is also known by its "read" tool.
ToolCall ShellCall(const std::string& command, const std::vector<Json>& tools, const Api& api) {
  const bool opencode = std::ranges::any_of(tools, [](const Json& tool) {
    return tool.contains("name") && (tool["name"] == "bash" || tool["name"] == "read");
  });
  if (opencode || &api == &ChatApi()) {
    return {"bash", {{"command", command}, {"description", "Scripted command"}}};
  }
  if (&api == &MessagesApi()) return {"Bash", {{"command", command}}};
  return {"exec_command", {{"cmd", command}}};
}

HttpResponse Encode(const Api& api, const Json& request, Json whole, Cut cut) {
  HttpResponse response;
  if (At(request, "stream") == true) {
    if (&api == &ChatApi() && At(request, "stream_options", "include_usage") != true) {
      whole.erase("usage");
    }
    EventStream stream = api.ToEvents(whole, Spacing::kCompact);
    if (cut != Cut::kNone) stream.events.resize(stream.through_first_delta);
    response = {.headers = {{"content-type", "text/event-stream"}},
                .body = std::move(stream.events)};
  } else {
    std::string body = Dump(whole);
    if (cut != Cut::kNone) body.resize(body.size() / 2);
    response = JsonResponse(200, std::move(body));
  }
  response.drop = cut == Cut::kDrop;
  return response;
}

// Clients of both makers' APIs understand this shape.
HttpResponse Models() {
  const Json model = {{"id", "fake-model"}, {"object", "model"}, {"type", "model"}};
  return JsonResponse(
      200, Dump({{"object", "list"}, {"data", Json::array({model})}, {"has_more", false}}));
}

}  // namespace

HttpResponse Provider::Handle(const HttpRequest& request) {
  HttpResponse response = Route(request);
  if (options_.log_path.empty()) return response;
  Json entry = LogEntry(request, response.status);
  if (!options_.key.empty()) entry["right_key"] = Credential(request) == options_.key;
  const absl::Status logged = AppendJsonLine(options_.log_path, entry);
  if (logged.ok()) return response;
  // A test that counts requests must not pass on an incomplete log.
  std::cerr << "perch-fake-provider: " << logged.message() << '\n';
  return Error(500, std::string(logged.message()));
}

HttpResponse Provider::Route(const HttpRequest& request) {
  // Codex falls back from WebSocket to HTTP at once on this status.
  if (request.headers.contains("upgrade")) return Error(426, "use plain HTTP");
  if (!options_.key.empty() && Credential(request) != options_.key) {
    return Error(401, "invalid API key");
  }
  const std::string path = request.Path();
  if (request.method == "GET" && path.ends_with("/models")) return Models();
  const bool counts = path.ends_with("/messages/count_tokens");
  const Api* api = ApiOfPath(path);
  if (request.method != "POST" || (!counts && api == nullptr)) {
    return Error(404, "expected POST /v1/messages, /v1/responses or /v1/chat/completions");
  }
  if (request.headers.contains("content-encoding")) {
    return Error(415, "compressed requests are not supported");
  }
  const Json body = ParseOrDiscard(request.body);
  if (!body.is_object()) return Error(400, "the body is not a JSON object");
  if (counts) {
    return JsonResponse(200, Dump({{"input_tokens", request.body.size() / 4}}));
  }

  const std::vector<Json> tools = OfferedTools(body);
  Reply reply = tools.empty() ? Reply{.text = "Side request"} : ReplyTo(*api, body);
  if (reply.shell) reply.tool = ShellCall(*reply.shell, tools, *api);
  HttpResponse response;
  if (reply.status) {
    response = Error(*reply.status, reply.text.value_or("scripted failure"));
  } else {
    // Agents drop a call whose id an earlier run of the provider has used in the conversation.
    const std::string serial = absl::StrCat("fake", getpid(), "n", ++answers_);
    Answer answer{.text = reply.text, .stop_reason = reply.stop_reason, .usage = reply.usage};
    if (reply.tool) answer.calls.push_back(*reply.tool);
    if (options_.bills_by_prefix) answer.usage = cache_.Bill(*api, body, answer);
    const Json whole = api->Render(answer, body.value("model", Json("fake-model")), serial);
    response = Encode(*api, body, whole, reply.cut);
  }
  for (const auto& [name, value] : reply.headers) response.headers[name] = value;
  response.delay_seconds = reply.delay_seconds;
  return response;
}

Reply Provider::ReplyTo(const Api& api, const Json& body) {
  Json turns = options_.by_turn ? At(body, api.TurnsField()) : Json();
  const size_t results = turns.is_array() ? api.FindResults(turns).size() : 0;
  return replies_[std::min(options_.by_turn ? results : replies_taken_++, replies_.size() - 1)];
}

}  // namespace perch::fakes
