#include "tests/fakes/wire/api.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace perch::fakes {

void EventStream::Add(const Json& data) {
  const std::string type = Text(At(data, "type"));
  events.push_back(
      absl::StrCat(type.empty() ? "" : "event: " + type + "\n", "data: ", Dump(data), "\n\n"));
}

void EventStream::AddDelta(const Json& data) {
  Add(data);
  if (through_first_delta == 0) through_first_delta = events.size();
}

const Api* ApiOfPath(std::string_view path) {
  if (path.ends_with("/messages")) return &MessagesApi();
  if (path.ends_with("/responses")) return &ResponsesApi();
  if (path.ends_with("/chat/completions")) return &ChatApi();
  return nullptr;
}

std::vector<Json> EventData(std::string_view stream) {
  std::vector<Json> data;
  for (absl::string_view line :
       absl::StrSplit(absl::string_view(stream.data(), stream.size()), '\n')) {
    if (!absl::ConsumePrefix(&line, "data:")) continue;
    data.push_back(ParseArguments(std::string(absl::StripAsciiWhitespace(line))));
  }
  return data;
}

std::vector<Json*> TextsOf(Json& holder, const char* field) {
  if (!holder.contains(field)) return {};
  Json& content = holder[field];
  if (content.is_string()) return {&content};
  std::vector<Json*> texts;
  for (Json& part : content) {
    if (At(part, "text").is_string()) texts.push_back(&part["text"]);
  }
  return texts;
}

std::string ArgumentsText(const Json& input, Spacing spacing) {
  if (spacing == Spacing::kCompact) return Dump(input);
  return input.dump(1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json ParseArguments(const std::string& text) {
  const Json value = ParseOrDiscard(text);
  return value.is_discarded() ? Json(text) : value;
}

uint64_t Count(const Json& value) { return value.is_number_unsigned() ? value.get<uint64_t>() : 0; }

Json OpenAiUsage(const Usage& usage, const std::string& input, const std::string& output) {
  return {{input + "_tokens", usage.InputWithCache()},
          {input + "_tokens_details",
           {{"cached_tokens", usage.cache_read}, {"cache_write_tokens", usage.cache_write}}},
          {output + "_tokens", usage.output},
          {output + "_tokens_details", {{"reasoning_tokens", usage.output / 4}}},
          {"total_tokens", usage.InputWithCache() + usage.output}};
}

Usage ReadOpenAiUsage(const Json& usage, const std::string& input, const std::string& output) {
  const uint64_t read = Count(At(usage, input + "_tokens_details", "cached_tokens"));
  const uint64_t write = Count(At(usage, input + "_tokens_details", "cache_write_tokens"));
  return {Count(At(usage, input + "_tokens")) - read - write, read, write,
          Count(At(usage, output + "_tokens"))};
}

}  // namespace perch::fakes
