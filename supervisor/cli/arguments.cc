#include "supervisor/cli/arguments.h"

#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

// For each flag's name, whether it takes a value.
using KnownFlags = std::map<std::string, bool>;

void Enter(const Command& command, Arguments& arguments, KnownFlags& known) {
  arguments.path.push_back(&command);
  for (const Flag& flag : command.flags) {
    for (const absl::string_view name : absl::StrSplit(flag.names, ',')) {
      known[std::string(name)] = !flag.value_name.empty();
    }
  }
}

bool IsFlag(absl::string_view word, const KnownFlags& known) {
  const std::string name(word.substr(0, word.find('=')));
  if (const auto flag = known.find(name); flag != known.end() && flag->second) return true;
  if (std::any_of(word.begin(), word.end(), absl::ascii_isspace)) return false;
  if (!absl::ConsumePrefix(&word, "--") && !absl::ConsumePrefix(&word, "-")) return false;
  return !word.empty() && absl::ascii_isalpha(word[0]);
}

absl::Status UnknownFlag(const std::string& name, const Arguments& arguments,
                         const KnownFlags& known) {
  std::vector<std::string> names;
  for (const auto& [candidate, takes_value] : known) names.push_back(candidate);
  return absl::InvalidArgumentError(absl::StrCat("`", FullName(arguments.path), "` has no flag ",
                                                 OneLine(name, 60), "; did you mean ",
                                                 NearestMatch(name, names), "?"));
}

std::vector<std::string> SubcommandNames(const Command& command) {
  std::vector<std::string> names;
  names.reserve(command.subcommands.size());
  for (const Command& subcommand : command.subcommands) names.push_back(subcommand.name);
  return names;
}

absl::StatusOr<const Command*> FindSubcommand(const Command& parent, const std::string& name) {
  for (const Command& command : parent.subcommands) {
    if (command.name == name) return &command;
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown command ", Quoted(name),
                                                 "; did you mean ",
                                                 NearestMatch(name, SubcommandNames(parent)), "?"));
}

}  // namespace

std::string FullName(const std::vector<const Command*>& path) {
  return absl::StrJoin(path, " ",
                       [](std::string* out, const Command* command) { *out += command->name; });
}

absl::StatusOr<Arguments> SplitArguments(const Command& root,
                                         const std::vector<std::string>& words) {
  for (const std::string& word : words) {
    PERCH_RETURN_IF_ERROR(CheckText(absl::StrCat("the argument ", Quoted(word)), word));
  }
  Arguments arguments;
  Operands& operands = arguments.operands;
  KnownFlags known = {{"-h", false}, {"--help", false}, {"--version", false}};
  Enter(root, arguments, known);
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      operands.separator = operands.words.size();
      operands.words.insert(operands.words.end(), word + 1, words.end());
      break;
    }
    if (IsFlag(*word, known)) {
      const size_t equals = word->find('=');
      const std::string name = word->substr(0, equals);
      const auto flag = known.find(name);
      if (flag == known.end()) return UnknownFlag(name, arguments, known);
      arguments.flags.push_back(name);
      if (equals != std::string::npos) {
        if (!flag->second) return absl::InvalidArgumentError(name + " takes no value");
        arguments.flags.push_back(word->substr(equals + 1));
      } else if (flag->second) {
        if (++word == words.end()) return absl::InvalidArgumentError(name + " needs a value");
        arguments.flags.push_back(*word);
      }
    } else if (arguments.path.back()->subcommands.empty()) {
      operands.words.push_back(*word);
    } else if (*word == "help") {
      arguments.flags.emplace_back("--help");
    } else {
      PERCH_ASSIGN_OR_RETURN(const Command* next, FindSubcommand(*arguments.path.back(), *word));
      Enter(*next, arguments, known);
    }
  }
  return arguments;
}

absl::Status CheckComplete(const Arguments& arguments) {
  const Command& command = *arguments.path.back();
  const std::vector<std::string>& words = arguments.operands.words;
  const std::string name = FullName(arguments.path);
  std::string fault;
  if (!command.subcommands.empty()) {
    fault = absl::StrCat("needs a command: ", absl::StrJoin(SubcommandNames(command), ", "));
  } else if (words.size() < command.min_operands) {
    fault = absl::StrCat("needs ", command.usage);
  } else if (words.size() > command.max_operands) {
    fault = absl::StrCat("did not expect ", Quoted(words[command.max_operands]));
  } else {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("`", name, "` ", fault, " (see `", name, " --help`)"));
}

}  // namespace perch
