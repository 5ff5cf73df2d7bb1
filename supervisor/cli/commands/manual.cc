// manual and complete. Both read the table of commands, so neither can drift from it.
#include "supervisor/cli/commands/manual.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "policy/agent.h"
#include "supervisor/cli/context.h"
#include "supervisor/cli/format.h"

namespace perch {
namespace {

constexpr char kManualHead[] = R"(.TH PERCH 1 "" "perch $version" "perch manual"
.nh
.ad l
.SH NAME
perch \- run coding agents at most once, and keep all that they write
.SH SYNOPSIS
.B perch
[\fIOPTIONS\fR] \fICOMMAND\fR [\fIARGUMENT\fR...]
.SH DESCRIPTION
perch runs Claude Code, Codex, OpenCode or any command as a session, under a daemon that also serves a
gRPC API.
A session with a key is launched at most once, through any retry, crash or restart.
.PP
A command starts your own daemon if none runs.
With the Debian package, root and the user perch reach the system service instead.
.SH OPTIONS
These work with every command, as do \fB\-\-help\fR and \fB\-\-version\fR.
)";

constexpr char kManualTail[] = R"(.SH EXIT STATUS
0 if the command did its work and any session that it waited for succeeded.
1 if a session did not succeed, or a check found a fault.
2 for a malformed command line or input, and 3 for most other errors.
cli.md has the rest.
.SH ENVIRONMENT
.TP
.B PERCH_HOME
The directory of the daemon's socket, state and config.toml.
.TP
.B PERCH_TENANT
The default of \fB\-\-tenant\fR.
.TP
.BR PERCH_ADDRESS ", " PERCH_TOKEN ", " PERCH_CERT_FILE ", " PERCH_CA_FILE
Another machine's daemon, the token or certificate to show it, and the authority to check it by.
.SH FILES
.TP
.IR ~/.config/perch/config.toml ", " ~/.local/state/perch
Your own daemon's config and home, without PERCH_HOME.
.TP
.IR /etc/perch/config.toml ", " /var/lib/perch/state
The service's.
.SH PROGRAMS
.TP
.BR perch\-keeper ", " perch\-gateway ", " perch\-source\-keeper
The daemon starts these, and finds them beside perch.
.TP
.BR perch\-fake\-agent ", " perch\-fake\-provider ", " perch\-fake\-proxy ", " perch\-fake\-source
Stand-ins for tests, which need no account.
See fakes.md.
.SH SEE ALSO
The manual's pages are installed in share/doc/perch/docs.
Start with install.md.
)";

// One line of input that roff prints as it is.
std::string Roff(absl::string_view text) {
  return absl::StrCat("\\&", absl::StrReplaceAll(text, {{"\\", "\\e"},
                                                        {"-", "\\-"},
                                                        {"'", "\\(aq"},
                                                        {"`", "\\(ga"},
                                                        {"^", "\\(ha"},
                                                        {"~", "\\(ti"},
                                                        {"\n", " "}}));
}

void AppendManualFlags(const Command& command, std::string& page) {
  for (const Flag& flag : command.flags) {
    const bool is_joined = flag.value_name.empty() || flag.value_name == kOptionalBool;
    absl::StrAppend(&page, ".TP\n\\fB", Roff(absl::StrReplaceAll(flag.names, {{",", ", "}})),
                    is_joined ? "" : " ", "\\fI", Roff(flag.value_name), "\\fR\n", Roff(flag.help),
                    "\n");
  }
}

void AppendManualCommands(const Command& parent, const std::string& parent_name,
                          std::string& page) {
  for (const Command& command : parent.subcommands) {
    const std::string name = absl::StrCat(parent_name, " ", command.name);
    const std::string operands = command.subcommands.empty() ? command.usage : "COMMAND";
    absl::StrAppend(&page, ".SS ", Roff(name), operands.empty() ? "" : " " + Roff(operands), "\n",
                    Roff(command.summary), ".\n");
    AppendManualFlags(command, page);
    if (command.subcommands.empty() && !command.examples.empty()) {
      page += ".PP\n.RS 4\n";
      for (const std::string& example : command.examples) {
        absl::StrAppend(&page, "$ ", Roff(example), "\n.br\n");
      }
      page += ".RE\n";
    }
    AppendManualCommands(command, name, page);
  }
}

std::string ManualPage(const Command& root) {
  std::string page = absl::StrReplaceAll(kManualHead, {{"$version", PERCH_VERSION}});
  AppendManualFlags(root, page);
  page += ".SH COMMANDS\n";
  AppendManualCommands(root, root.name, page);
  return page + kManualTail;
}

// What the words before the cursor amount to. Unlike the real parser, it accepts anything.
class TypedLine {
 public:
  TypedLine(const Command& root, const std::vector<std::string>& words) {
    Enter(root);
    for (const std::string& word : words) Take(word);
  }

  // Lines of "WORD\tMEANING", or one line that asks the shell for ":files", ":directories" or a
  // ":command".
  std::string Candidates(absl::string_view typed) const {
    if (words_after_separator_) {
      return command_->takes_prompt && *words_after_separator_ == 0 ? ":command\n" : ":files\n";
    }
    if (needs_value_ != nullptr) return ValuesOf(*needs_value_, "", typed);
    if (!absl::StartsWith(typed, "-")) return OperandsOrCommands(typed);
    if (const size_t equals = typed.find('='); equals != absl::string_view::npos) {
      const Flag* flag = FindFlag(typed.substr(0, equals));
      return flag == nullptr ? "" : ValuesOf(*flag, typed.substr(0, equals + 1), typed);
    }
    std::string lines = Offer("--help", "Print the help", typed);
    if (is_root_) lines += Offer("--version", "Print the version", typed);
    for (const auto& [name, flag] : flags_) lines += Offer(name, flag->help, typed);
    return lines;
  }

 private:
  static std::string Offer(absl::string_view word, absl::string_view meaning,
                           absl::string_view typed) {
    return absl::StartsWith(word, typed) ? absl::StrCat(word, "\t", meaning, "\n") : "";
  }

  static std::vector<std::string> WordsOf(const google::protobuf::EnumDescriptor* type) {
    std::vector<std::string> words;
    // The first is UNSPECIFIED.
    for (int index = 1; index < type->value_count(); ++index) {
      words.push_back(
          absl::StrReplaceAll(EnumWords(type, type->value(index)->number()), {{" ", "-"}}));
    }
    return words;
  }

  static std::string ValuesOf(const Flag& flag, absl::string_view prefix, absl::string_view typed) {
    if (flag.value_name == "FILE") return ":files\n";
    if (flag.value_name == "DIR") return ":directories\n";
    std::vector<std::string> words;
    if (flag.names == "--agent") words = AgentNames();
    if (flag.names == "--path") words = WordsOf(v1::Path_descriptor());
    if (flag.names == "--state") words = WordsOf(v1::SessionState_descriptor());
    if (flag.value_name == kOptionalBool) words = {"true", "false"};
    std::string lines;
    for (const std::string& word : words) lines += Offer(absl::StrCat(prefix, word), "", typed);
    return lines;
  }

  std::string OperandsOrCommands(absl::string_view typed) const {
    for (const char* kind : {"FILE", "BINARY", ".toml"}) {
      if (absl::StrContains(command_->usage, kind)) return ":files\n";
    }
    std::string lines;
    for (const Command& next : command_->subcommands)
      lines += Offer(next.name, next.summary, typed);
    return lines;
  }

  const Flag* FindFlag(absl::string_view name) const {
    const auto found = flags_.find(std::string(name));
    return found == flags_.end() ? nullptr : found->second;
  }

  void Enter(const Command& command) {
    is_root_ = command_ == nullptr;
    command_ = &command;
    for (const Flag& flag : command.flags) {
      for (const absl::string_view name : absl::StrSplit(flag.names, ',')) {
        flags_[std::string(name)] = &flag;
      }
    }
  }

  void Take(const std::string& word) {
    if (words_after_separator_) {
      ++*words_after_separator_;
    } else if (needs_value_ != nullptr) {
      needs_value_ = nullptr;
    } else if (word == "--") {
      words_after_separator_ = 0;
    } else if (const Flag* flag = FindFlag(word)) {
      if (!flag->value_name.empty() && flag->value_name != kOptionalBool) needs_value_ = flag;
    } else {
      const auto next = std::ranges::find(command_->subcommands, word, &Command::name);
      if (next != command_->subcommands.end()) Enter(*next);
    }
  }

  const Command* command_ = nullptr;
  bool is_root_ = true;
  std::map<std::string, const Flag*> flags_;
  const Flag* needs_value_ = nullptr;
  std::optional<size_t> words_after_separator_;
};

}  // namespace

Command ManualCommand(const Command* root) {
  return {
      .name = "manual",
      .summary = "Print the man page, as roff",
      .examples = {"perch manual | man -l -"},
      .run = [root](Context& context) -> absl::StatusOr<ExitCode> {
        PERCH_RETURN_IF_ERROR(context.out.Write(ManualPage(*root)));
        return ExitCode::kOk;
      },
  };
}

Command CompleteCommand(const Command* root) {
  return {
      .name = "complete",
      .summary = "Print how the last word could go on; shells call this",
      .usage = "-- WORD...",
      .min_operands = 1,
      .max_operands = Command::kAny,
      .examples = {"perch complete -- run --ag"},
      .run = [root](Context& context) -> absl::StatusOr<ExitCode> {
        const std::vector<std::string>& words = context.operands.words;
        const TypedLine line(*root, {words.begin(), words.end() - 1});
        PERCH_RETURN_IF_ERROR(context.out.Write(line.Candidates(words.back())));
        return ExitCode::kOk;
      },
  };
}

}  // namespace perch
