#include <memory>

#include "absl/strings/str_replace.h"
#include "base/process.h"
#include "supervisor/cli/commands/commands.h"
#include "supervisor/cli/context.h"

namespace perch {
namespace {

struct DashboardFlags {
  bool print_only = false;
  bool sign_out = false;
};

absl::Status OpenInBrowser(const std::string& url, const Home& home) {
  const Environment environment = CurrentEnvironment();
  std::string browser = ValueOf(environment, "BROWSER");
  if (browser.empty()) {
    // Without a desktop it would start a text browser, which cannot show the page.
    if (!environment.contains("DISPLAY") && !environment.contains("WAYLAND_DISPLAY")) {
      return absl::NotFoundError("there is no desktop");
    }
    browser = "xdg-open";
  }
  PERCH_ASSIGN_OR_RETURN(const std::string program,
                         FindProgram(browser, ValueOf(environment, "PATH"), "/"));
  // Every user can read a command line, so the link's code goes in a file that only this one can.
  const std::string page = JoinPath(home.directory, "sign-in.html");
  PERCH_RETURN_IF_ERROR(PublishFile(
      page, absl::StrCat(R"(<!doctype html><meta http-equiv="refresh" content="0;url=)",
                         absl::StrReplaceAll(url, {{"&", "&amp;"}, {"\"", "&quot;"}}), "\">\n")));
  return Spawn({{program, page}, environment}, {-1, -1, -1}).status();
}

absl::StatusOr<ExitCode> OpenDashboard(const DashboardFlags& flags, Context& context) {
  auto request = context.NewRequest<v1::CreateDashboardLinkRequest>();
  request.set_sign_out_others(flags.sign_out);
  PERCH_ASSIGN_OR_RETURN(const auto link, context.client.Call(request));
  PERCH_ASSIGN_OR_RETURN(const ExitCode code, context.Print(link, link.url() + "\n"));
  if (flags.print_only || context.json) return code;
  if (context.client.is_remote()) {
    context.err.Note(
        "that signs you in once; its address is the daemon's own, so forward the port");
    return code;
  }
  const absl::Status opened = OpenInBrowser(link.url(), context.home);
  context.err.Note(opened.ok()
                       ? "opening that in your browser"
                       : "open that in a browser within an hour, and it signs you in once (" +
                             std::string(opened.message()) + ")");
  return code;
}

}  // namespace

Command DashboardCommand() {
  const auto flags = std::make_shared<DashboardFlags>();
  return {
      .name = "dashboard",
      .summary = "Open the dashboard in a browser, signed in",
      .flags = {{"--print", "", "Only print the link", &flags->print_only},
                {"--sign-out", "", "First sign every browser out", &flags->sign_out}},
      .examples = {"perch dashboard", "perch dashboard --print"},
      .run = [flags](Context& context) { return OpenDashboard(*flags, context); },
  };
}

}  // namespace perch
