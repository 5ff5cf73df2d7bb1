// perch-fake-source: a Memory or Context server, as MCP on stdin and stdout.

#include <fstream>
#include <iostream>
#include <string>

#include "tests/fakes/json.h"

namespace perch::fakes {
namespace {

constexpr const char* kUsage =
    "Usage: perch-fake-source RESULT RECORD\n"
    "Serves the MCP tools search and save on stdin and stdout. Each call is appended to the file\n"
    "RECORD, and its result is the first line of the file RESULT, byte for byte.\n";

Json Tool(const char* name) { return {{"name", name}, {"inputSchema", {{"type", "object"}}}}; }

// The member of the response that follows its id.
std::string Answer(const Json& request, const std::string& result, const std::string& record) {
  const std::string method = Text(At(request, "method"));
  if (method == "tools/call" && AppendJsonLine(record, At(request, "params")).ok()) {
    return R"("result":)" + result;
  }
  if (method == "tools/list") {
    return R"("result":)" + Dump({{"tools", Json::array({Tool("search"), Tool("save")})}});
  }
  if (method == "initialize") {
    return R"("result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},)"
           R"("serverInfo":{"name":"perch-fake-source","version":"0.0.0"}})";
  }
  if (method == "ping") return R"("result":{})";
  return R"("error":{"code":-32601,"message":"unknown method, or a call that was not recorded"})";
}

int Run(const std::string& result_path, const std::string& record) {
  std::string result;
  std::ifstream file(result_path);
  if (!std::getline(file, result) || !ParseOrDiscard(result).is_object()) {
    std::cerr << "perch-fake-source: " << result_path << " has no JSON object on its first line\n";
    return 2;
  }
  for (std::string line; std::getline(std::cin, line);) {
    const Json request = ParseOrDiscard(line);
    if (At(request, "id").is_null()) continue;
    std::cout << R"({"jsonrpc":"2.0","id":)" << Dump(At(request, "id")) << ','
              << Answer(request, result, record) << "}\n"
              << std::flush;
  }
  return 0;
}

}  // namespace
}  // namespace perch::fakes

int main(int argc, char** argv) {
  if (argc == 3) return perch::fakes::Run(argv[1], argv[2]);
  std::cerr << perch::fakes::kUsage;
  return 2;
}
