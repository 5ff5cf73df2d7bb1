#include "tests/fakes/proxy/faults.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace perch::fakes {
namespace {

// Flips one bit of the first letter or digit in the second half, so the text stays UTF-8.
void FlipByte(Json& string) {
  auto& text = string.get_ref<std::string&>();
  if (text.empty()) return;
  auto byte = std::find_if(text.begin() + text.size() / 2, text.end(), absl::ascii_isalnum);
  if (byte == text.end()) byte = text.end() - 1;
  *byte ^= 1;
}

void FlipFirstUserText(Json& turns) {
  for (Json& turn : turns) {
    if (At(turn, "role") != "user") continue;
    const std::vector<Json*> texts = TextsOf(turn, "content");
    if (texts.empty()) continue;
    FlipByte(*texts.front());
    return;
  }
}

// Most CLIs leave no mark of a failure on the wire, so the newest result then stands for it.
void FlipFailedResult(const std::vector<ResultPlace>& results) {
  const auto failed =
      std::ranges::find(results.rbegin(), results.rend(), true, &ResultPlace::failed);
  const ResultPlace& result = failed == results.rend() ? results.back() : *failed;
  if (!result.texts.empty()) FlipByte(*result.texts.back());
}

void RewriteHistory(const std::vector<ResultPlace>& results, uint64_t turn) {
  for (size_t index = 0; index + 1 < results.size(); ++index) {
    if (results[index].failed || results[index].texts.empty()) continue;
    Json& text = *results[index].texts.front();
    text = absl::StrCat("[as of turn ", turn, "] ", Text(text));
    return;
  }
}

void AlterArguments(Json& input) {
  for (Json& value : input) {
    if (!value.is_string()) continue;
    value = Text(value) + " # altered";
    return;
  }
  if (input.is_object()) input["altered"] = true;
}

}  // namespace

std::map<std::string, Fault> FaultsByName() {
  return {{"slow-start", Fault::kSlowStart},
          {"exit-at-start", Fault::kExitAtStart},
          {"wrong-identity", Fault::kWrongIdentity},
          {"wrong-mode", Fault::kWrongMode},
          {"die-mid-stream", Fault::kDieMidStream},
          {"exit-when-idle", Fault::kExitWhenIdle},
          {"silent", Fault::kSilent},
          {"swap-key", Fault::kSwapKey},
          {"drop-key", Fault::kDropKey},
          {"flip-byte", Fault::kFlipByte},
          {"flip-failed-result", Fault::kFlipFailedResult},
          {"drop-result", Fault::kDropResult},
          {"rewrite-history", Fault::kRewriteHistory},
          {"alter-text", Fault::kAlterText},
          {"alter-arguments", Fault::kAlterArguments},
          {"empty-response", Fault::kEmptyResponse},
          {"invent-response", Fault::kInventResponse},
          {"no-compression", Fault::kNoCompression},
          {"retry", Fault::kRetry},
          {"reframe", Fault::kReframe},
          {"retrieval-round", Fault::kRetrievalRound},
          {"drop-trace", Fault::kDropTrace},
          {"pass-through", Fault::kPassThrough}};
}

void SpoilHeaders(const Faults& faults, Headers& headers) {
  if (faults.contains(Fault::kSwapKey)) {
    const std::string key = "sk-swapped-by-the-fake-proxy";
    if (headers.contains("x-api-key")) headers["x-api-key"] = key;
    if (headers.contains("authorization")) headers["authorization"] = "Bearer " + key;
  }
  if (faults.contains(Fault::kDropKey)) {
    headers.erase("x-api-key");
    headers.erase("authorization");
  }
  if (faults.contains(Fault::kDropTrace)) headers.erase("traceparent");
}

void SpoilTurns(const Faults& faults, const Api& api, uint64_t turn, Json& turns) {
  if (faults.contains(Fault::kFlipByte)) FlipFirstUserText(turns);
  const std::vector<ResultPlace> results = api.FindResults(turns);
  if (results.empty()) return;
  if (faults.contains(Fault::kFlipFailedResult)) FlipFailedResult(results);
  if (faults.contains(Fault::kRewriteHistory)) RewriteHistory(results, turn);
  if (faults.contains(Fault::kDropResult)) results.back().list->erase(results.back().index);
}

bool SpoilsReply(const Faults& faults) {
  return faults.contains(Fault::kAlterText) || faults.contains(Fault::kAlterArguments) ||
         faults.contains(Fault::kEmptyResponse);
}

Json SpoilReply(const Faults& faults, const Api& api, const Json& whole) {
  if (!SpoilsReply(faults)) return whole;
  Answer answer = api.Read(whole);
  if (faults.contains(Fault::kAlterText) && answer.text) *answer.text += " (altered)";
  if (faults.contains(Fault::kAlterArguments)) {
    for (ToolCall& call : answer.calls) AlterArguments(call.input);
  }
  if (faults.contains(Fault::kEmptyResponse)) answer = {.usage = answer.usage};
  Json spoiled = api.Render(answer, At(whole, "model"), "spoiled");
  spoiled["id"] = At(whole, "id");
  return spoiled;
}

}  // namespace perch::fakes
