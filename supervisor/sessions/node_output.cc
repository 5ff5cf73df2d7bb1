#include "supervisor/sessions/node_output.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace perch {
namespace {

constexpr absl::string_view kScript =
    R"(// Written by perch. Keeps Node from dropping a session's output at process.exit().
try {
  const pipes = (process.env.PERCH_OUTPUT_PIPES || "").split(",");
  for (const [fd, name] of [[1, "stdout"], [2, "stderr"]]) {
    if (pipes.includes(String(require("fs").fstatSync(fd).ino))) {
      process[name]._handle.setBlocking(true);
    }
  }
} catch (notTheMainThread) {}
)";

std::string ScriptPath(const Home& home) { return JoinPath(home.directory, "node-output.cjs"); }

}  // namespace

absl::Status InstallNodePreload(const Home& home) {
  if (ReadFile(ScriptPath(home), 1 << 16).value_or("") == kScript) return absl::OkStatus();
  return PublishFile(ScriptPath(home), kScript);
}

void AddNodePreload(const Home& home, Environment& environment) {
  const std::string option =
      absl::StrCat("--require \"",
                   absl::StrReplaceAll(ScriptPath(home), {{"\\", "\\\\"}, {"\"", "\\\""}}), "\"");
  std::string& options = environment["NODE_OPTIONS"];
  if (!absl::StrContains(options, option)) {
    absl::StrAppend(&options, options.empty() ? "" : " ", option);
  }
}

}  // namespace perch
