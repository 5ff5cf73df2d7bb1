#include "supervisor/canary/check/wire.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/text.h"
#include "routing/http/client.h"
#include "routing/wire/request.h"
#include "supervisor/canary/check/scratch.h"

namespace perch {
namespace {

constexpr size_t kMaxAnswerBytes = 64 << 20;
constexpr absl::Duration kStartPatience = absl::Minutes(1);

// $0 is the prompt, $1 the tool, $2 the call's id, $3 the result and $4 whether it failed.
constexpr char kMessagesRound[] =
    R"({"role":"user","content":$0},)"
    R"({"role":"assistant","content":[{"type":"tool_use","id":"$2","name":"$1","input":{}}]},)"
    R"({"role":"user","content":[{"type":"tool_result","tool_use_id":"$2","content":$3,)"
    R"("is_error":$4}]})";
constexpr char kResponsesRound[] =
    R"({"type":"message","role":"user","content":[{"type":"input_text","text":$0}]},)"
    R"({"type":"function_call","call_id":"$2","name":"$1","arguments":"{}"},)"
    R"({"type":"function_call_output","call_id":"$2","output":$3})";
// $0 is the prompt.
constexpr char kMessagesPrompt[] = R"({"role":"user","content":$0})";
constexpr char kResponsesPrompt[] =
    R"({"type":"message","role":"user","content":[{"type":"input_text","text":$0}]})";
// $0 is the conversation and $1 the tool.
constexpr char kMessagesBody[] =
    R"({"model":"claude-sonnet-4-5","max_tokens":1024,"stream":true,)"
    R"("tools":[{"name":"$1","input_schema":{"type":"object"}}],"messages":[$0]})";
constexpr char kResponsesBody[] =
    R"({"model":"gpt-5.2","store":false,"stream":true,)"
    R"("tools":[{"type":"function","name":"$1","parameters":{"type":"object"}}],"input":[$0]})";

std::string BodyOf(const Probe& probe) {
  const bool messages = probe.api == ModelApi::kMessages;
  const char* tool = probe.content == v1::PROTECTED_CONTENT_EXACT_RESULT ? kExactToolName : "Bash";
  // A task and an id of its own, so that a proxy takes it for a new conversation.
  const std::string id = "call_" + RandomId();
  const std::string conversation =
      probe.content == v1::PROTECTED_CONTENT_PROMPT
          ? absl::Substitute(messages ? kMessagesPrompt : kResponsesPrompt, JsonQuote(probe.text))
          : absl::Substitute(messages ? kMessagesRound : kResponsesRound,
                             JsonQuote("Look into " + id), tool, id, JsonQuote(probe.text),
                             probe.content == v1::PROTECTED_CONTENT_FAILED_RESULT);
  return absl::Substitute(messages ? kMessagesBody : kResponsesBody, conversation, tool);
}

std::string TextInPlaceOf(const Probe& probe, std::string body) {
  const ModelRequest request(probe.api, std::move(body));
  const auto kind = probe.content == v1::PROTECTED_CONTENT_PROMPT ? RequestBlock::Kind::kPrompt
                                                                  : RequestBlock::Kind::kToolResult;
  std::string text;
  for (const RequestBlock& block : request.blocks()) {
    if (block.kind != kind) continue;
    text = block.Readable();
    // A proxy may add blocks of its own.
    if (text == probe.text) break;
  }
  return text;
}

}  // namespace

std::string DullLog(absl::string_view word) {
  std::string log;
  for (int item = 1; item <= 400; ++item) {
    absl::StrAppend(&log, "2026-01-01T00:00:00Z INFO ", word, " processed item ", item,
                    " status=ok\n");
  }
  return log;
}

std::vector<Probe> ProtectedProbes() {
  std::vector<Probe> probes;
  for (const ModelApi api : {ModelApi::kMessages, ModelApi::kResponses}) {
    const auto add = [&](v1::ProtectedContent content, absl::string_view first_line) {
      const std::string word = "worker" + RandomId();
      probes.push_back({api, content, absl::StrCat(first_line, DullLog(word)), word});
    };
    add(v1::PROTECTED_CONTENT_PROMPT, "Find the item that is missing from this log.\n");
    add(v1::PROTECTED_CONTENT_FAILED_RESULT, "Exit code 3\n");
    add(v1::PROTECTED_CONTENT_EXACT_RESULT, "");
    add(v1::PROTECTED_CONTENT_BINARY_RESULT, ToValidUtf8(std::string("\x89PNG\0\xff\n", 7)));
  }
  return probes;
}

std::string NameOf(ModelApi api) { return api == ModelApi::kMessages ? "messages" : "responses"; }

absl::StatusOr<std::string> PostJson(const std::string& url, std::vector<HttpField> fields,
                                     absl::string_view json, absl::Duration patience) {
  PERCH_ASSIGN_OR_RETURN(const Url parsed, Url::Parse(url));
  if (!parsed.IsLoopback()) return absl::FailedPreconditionError("the URL is not on loopback");
  HttpHead head{.method = "POST", .target = parsed.path, .fields = std::move(fields)};
  head.Set("Content-Type", "application/json");
  HttpClient client(parsed, std::nullopt, absl::ZeroDuration());
  PERCH_ASSIGN_OR_RETURN(
      const std::unique_ptr<HttpStream> stream,
      client.Send(head, json, {.check = DeferredSignals::Check, .limit = patience}));
  PERCH_ASSIGN_OR_RETURN(const HttpHead answer, stream->ReadResponse(head.method));
  PERCH_ASSIGN_OR_RETURN(std::string body, stream->ReadBody(kMaxAnswerBytes));
  if (answer.status == 200) return body;
  return absl::UnavailableError(absl::StrCat("HTTP ", answer.status, ": ", OneLine(body, 200)));
}

bool ProviderRequest::Carries(absl::string_view text) const {
  const JsonDocument document(body);
  for (const JsonSpan value : document.root().all()) {
    if (absl::StrContains(value.Text(), text)) return true;
  }
  return false;
}

ScriptedProvider::ScriptedProvider() : key_(absl::StrCat("sk-made-up-", RandomId(), RandomId())) {}

ScriptedProvider::~ScriptedProvider() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
}

absl::Status ScriptedProvider::Start(Program program, absl::string_view replies) {
  const std::string script = JoinPath(program.directory, "replies.json");
  const std::string printed = JoinPath(program.directory, "provider.log");
  log_ = JoinPath(program.directory, "requests.jsonl");
  PERCH_RETURN_IF_ERROR(WriteFile(script, replies));
  PERCH_ASSIGN_OR_RETURN(const UniqueFd output, OpenFile(printed, O_WRONLY | O_CREAT | O_APPEND));
  program.argv.insert(program.argv.end(),
                      {"--script", script, "--by-turn", "--log", log_, "--key", key_});
  PERCH_ASSIGN_OR_RETURN(pid_, Spawn(program, {-1, output.get(), output.get()}));
  return AwaitCondition("the scripted provider", kStartPatience, [&]() -> absl::StatusOr<bool> {
    const bool ended = AwaitExit(pid_, absl::ZeroDuration());
    PERCH_ASSIGN_OR_RETURN(const std::string text, ReadFile(printed, 1 << 20));
    if (ended) return absl::UnavailableError("the scripted provider ended: " + OneLine(text, 300));
    url_ = OneLine(text, 100);
    return text.starts_with("http://") && text.ends_with('\n');
  });
}

absl::StatusOr<std::vector<ProviderRequest>> ScriptedProvider::NewRequests() {
  PERCH_ASSIGN_OR_RETURN(const UniqueFd log, OpenFile(log_, O_RDONLY));
  PERCH_ASSIGN_OR_RETURN(const uint64_t size, FileSize(log.get()));
  PERCH_ASSIGN_OR_RETURN(std::string lines, ReadAt(log.get(), log_offset_, size - log_offset_));
  lines.resize(lines.rfind('\n') + 1);
  log_offset_ += lines.size();
  std::vector<ProviderRequest> requests;
  for (const absl::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
    const JsonDocument document{std::string(line)};
    const JsonSpan entry = document.root();
    if (!ModelApiOf(entry["method"].word(), entry["path"].word())) continue;
    requests.push_back({entry["body"].Text(), entry["right_key"].is_true()});
  }
  return requests;
}

absl::StatusOr<ScriptedProvider::Arrival> ScriptedProvider::Send(const Probe& probe,
                                                                 const std::string& api_url,
                                                                 absl::Duration patience) {
  PERCH_RETURN_IF_ERROR(NewRequests().status());
  std::vector<HttpField> fields = {{"Authorization", "Bearer " + key_}};
  if (probe.api == ModelApi::kMessages) {
    fields = {{"x-api-key", key_}, {"anthropic-version", "2023-06-01"}};
  }
  const absl::Status answered =
      PostJson(JoinPath(api_url, NameOf(probe.api)), std::move(fields), BodyOf(probe), patience)
          .status();
  PERCH_ASSIGN_OR_RETURN(std::vector<ProviderRequest> requests, NewRequests());
  // The provider refuses a wrong key, which the caller wants to hear of as such.
  if (requests.empty() || requests.back().right_key) PERCH_RETURN_IF_ERROR(answered);
  if (requests.empty()) return absl::UnavailableError("it was answered, and not by the provider");
  return Arrival{TextInPlaceOf(probe, std::move(requests.back().body)), requests.back().right_key};
}

}  // namespace perch
