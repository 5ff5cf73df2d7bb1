// `caveman-mcp`: JSON-RPC on stdin and stdout, one message a line.

#include <iostream>
#include <set>

#include "tests/fakes/proxy/originals.h"
#include "tests/fakes/proxy/persona.h"

namespace perch::fakes {
namespace {

Json Tool(const char* name, const char* argument = nullptr) {
  Json schema = {{"type", "object"}, {"properties", Json::object()}};
  if (argument != nullptr) {
    schema["properties"][argument]["type"] = "string";
    schema["required"].push_back(argument);
  }
  return {{"name", name}, {"description", "A tool of perch-fake-proxy."}, {"inputSchema", schema}};
}

Json Tools() {
  return Json::array({Tool("caveman_compress", "input"),
                      Tool("caveman_retrieve", "recovery_handle"), Tool("caveman_stats"),
                      Tool("caveman_toon_encode", "input"), Tool("caveman_toon_decode", "input")});
}

Json Result(const std::string& text, bool failed = false) {
  const Json part = {{"type", "text"}, {"text", text}};
  return {{"content", Json::array({part})}, {"isError", failed}};
}

Json ToolError(const char* code, const std::string& message) {
  return Result(Dump({{"error", code}, {"message", message}}), /*failed=*/true);
}

Json Compress(const std::string& input, const Originals& originals) {
  const std::string hash = Sha256(input).substr(0, 32);
  const bool shortened = input.size() >= kShortestCompressed && originals.Keep(hash, input);
  const std::string output = shortened ? Elide(input, "elided (caveman)") : input;
  return Result(
      Dump({{"compressed", output},
            {"ratio", shortened ? 1 - static_cast<double>(output.size()) / input.size() : 0},
            {"tokens_before", input.size() / 4},
            {"tokens_after", output.size() / 4},
            {"basis", "inferred"},
            {"content_type", "text"},
            {"recovery_handle", shortened ? Json("ccr_" + hash) : Json()}}));
}

Json Call(const std::string& name, const Json& arguments) {
  const Originals originals(CavemanHome() + "/originals");
  if (name == "caveman_compress") return Compress(Text(At(arguments, "input")), originals);
  if (name != "caveman_retrieve") {
    return ToolError("cave_unknown_tool", "the fake serves caveman_compress and caveman_retrieve");
  }
  const std::string handle = Text(At(arguments, "recovery_handle"));
  if (handle.empty()) return ToolError("cave_invalid_arguments", "recovery_handle is missing");
  const std::optional<std::string> original = originals.Find(handle);
  if (!original) return ToolError("cave_unknown_handle", "no original for " + handle);
  static std::set<std::string> served;
  return Result(served.insert(handle).second ? *original : "Already retrieved; see above.");
}

// Null if the method is unknown.
Json ResultOf(const std::string& method, const Json& params) {
  if (method == "initialize") {
    return {{"protocolVersion", "2024-11-05"},
            {"capabilities", {{"tools", Json::object()}}},
            {"serverInfo", {{"name", "caveman"}, {"version", "dev"}}}};
  }
  if (method == "ping") return Json::object();
  if (method == "tools/list") return {{"tools", Tools()}};
  if (method == "tools/call") return Call(Text(At(params, "name")), At(params, "arguments"));
  return nullptr;
}

}  // namespace

void ServeCavemanMcp() {
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = ParseOrDiscard(line);
    Json response = {{"jsonrpc", "2.0"}};
    if (request.is_discarded()) {
      response["error"] = {{"code", -32700}, {"message", "parse error"}};
    } else if (request.contains("id")) {
      response["id"] = At(request, "id");
      const Json result = ResultOf(Text(At(request, "method")), At(request, "params"));
      if (result.is_null()) {
        response["error"] = {{"code", -32601}, {"message", "method not found"}};
      } else {
        response["result"] = result;
      }
    } else {
      continue;
    }
    std::cout << Dump(response) << '\n' << std::flush;
  }
}

}  // namespace perch::fakes
