#include "supervisor/sessions/node_output.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "base/unix_user.h"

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

std::string ScriptPath(const std::string& directory) {
  return JoinPath(directory, "node-output.cjs");
}

}  // namespace

absl::Status InstallNodePreload(const Home& home) {
  const std::string path = ScriptPath(home.directory);
  if (ReadFile(path, 1 << 16).value_or("") == kScript) return absl::OkStatus();
  return PublishFile(path, kScript);
}

absl::Status CopyNodePreload(const std::string& directory) {
  return WriteUntrusted(ScriptPath(directory), kScript);
}

void AddNodePreload(const std::string& directory, Environment& environment) {
  const std::string option = absl::StrCat(
      "--require \"", absl::StrReplaceAll(ScriptPath(directory), {{"\\", "\\\\"}, {"\"", "\\\""}}),
      "\"");
  std::string& options = environment["NODE_OPTIONS"];
  if (!absl::StrContains(options, option)) {
    absl::StrAppend(&options, options.empty() ? "" : " ", option);
  }
}

}  // namespace perch
