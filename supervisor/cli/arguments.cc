#include "supervisor/cli/arguments.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/text.h"
#include "base/units.h"
#include "supervisor/cli/values.h"

namespace perch {
namespace {

// For each flag's name, what its value is called. Empty for a switch.
using KnownFlags = std::map<std::string, std::string>;

void Enter(const Command& command, Arguments& arguments, KnownFlags& known) {
  arguments.path.push_back(&command);
  for (const Flag& flag : command.flags) {
    for (const absl::string_view name : absl::StrSplit(flag.names, ',')) {
      known[std::string(name)] = flag.value_name;
    }
  }
}

bool HasSpace(absl::string_view word) {
  return std::any_of(word.begin(), word.end(), absl::ascii_isspace);
}

// Whether `value`, which has a space in it, could be the value of a flag.
bool CouldBeValue(absl::string_view value_name, absl::string_view value) {
  if (value_name == "TIME") return ParseDuration(value).ok();
  if (value_name == "SIZE" || value_name == "BYTES") return ParseSize(value).ok();
  const bool is_one_word = value_name == "N" || value_name == "USD" || value_name == "PATH";
  return !is_one_word || !HasSpace(absl::StripAsciiWhitespace(value));
}

// Whether `typed` is the start of `name`, or differs from it by a slip in one place.
bool IsClose(absl::string_view typed, absl::string_view name) {
  while (absl::ConsumePrefix(&typed, "-")) continue;
  while (absl::ConsumePrefix(&name, "-")) continue;
  if (typed.size() >= 3 && absl::StartsWith(name, typed)) return true;
  const size_t allowed = name.size() >= 7 ? 2 : name.size() >= 2 ? 1 : 0;
  while (!typed.empty() && absl::ConsumePrefix(&name, typed.substr(0, 1))) typed.remove_prefix(1);
  while (!typed.empty() && absl::ConsumeSuffix(&name, typed.substr(typed.size() - 1))) {
    typed.remove_suffix(1);
  }
  const bool swapped = typed.size() == 2 && name == std::string{typed[1], typed[0]};
  return swapped || std::max(typed.size(), name.size()) <= allowed;
}

// Empty if no name is close.
std::string DidYouMean(absl::string_view typed, std::vector<std::string> names) {
  const std::string lower = absl::AsciiStrToLower(typed);
  std::erase_if(names, [&lower](const std::string& name) { return !IsClose(lower, name); });
  return names.empty() ? "" : absl::StrCat("did you mean ", NearestMatch(typed, names), "?");
}

bool IsFlag(absl::string_view word, const KnownFlags& known) {
  const std::string name(word.substr(0, word.find('=')));
  if (const auto flag = known.find(name); flag != known.end() && !flag->second.empty()) return true;
  if (HasSpace(word)) return false;
  if (!absl::ConsumePrefix(&word, "--") && !absl::ConsumePrefix(&word, "-")) return false;
  return !word.empty() && absl::ascii_isalpha(word[0]);
}

absl::Status UnknownFlag(const std::string& name, const Arguments& arguments,
                         const KnownFlags& known) {
  std::vector<std::string> names;
  for (const auto& [candidate, value_name] : known) names.push_back(candidate);
  const std::string command = FullName(arguments.path);
  std::string advice = DidYouMean(name, names);
  if (advice.empty()) {
    const bool follows_a_word =
        arguments.path.back()->takes_prompt && !arguments.operands.words.empty();
    advice = follows_a_word
                 ? absl::StrCat("to run a command, put -- first: `", command, " -- COMMAND...`")
                 : absl::StrCat("see `", command, " --help`");
  }
  return absl::InvalidArgumentError(
      absl::StrCat("`", command, "` has no flag ", OneLine(name, 60), "; ", advice));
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
  const std::vector<std::string> names = SubcommandNames(parent);
  std::string advice = DidYouMean(name, names);
  if (advice.empty()) advice = "the commands are " + absl::StrJoin(names, ", ");
  return absl::InvalidArgumentError(absl::StrCat("unknown command ", Quoted(name), "; ", advice));
}

// Rewrites "-iC3" at `index` as "-i" and "-C3", and "-C3" as "-C=3".
void SplitShortFlags(size_t index, const KnownFlags& known, std::vector<std::string>& words) {
  const std::string word = words[index];
  const auto flag = known.find(word.substr(0, 2));
  if (word.size() <= 2 || word[2] == '=' || word[2] == '-' || flag == known.end()) return;
  if (!flag->second.empty()) {
    words[index].insert(2, "=");
  } else if (known.contains({'-', word[2]})) {
    words[index] = flag->first;
    words.insert(words.begin() + static_cast<ptrdiff_t>(index) + 1, "-" + word.substr(2));
  }
}

// Turns the flag at `index` and its value back into the one word that they came from.
void TakeAsPrompt(size_t index, Arguments& arguments) {
  const auto flag = arguments.flags.begin() + static_cast<ptrdiff_t>(index);
  arguments.operands = {.words = {absl::StrCat(flag[0], "=", flag[1])}};
  arguments.flags.erase(flag, flag + 2);
}

}  // namespace

std::string FullName(const std::vector<const Command*>& path) {
  return absl::StrJoin(path, " ",
                       [](std::string* out, const Command* command) { *out += command->name; });
}

absl::StatusOr<Arguments> SplitArguments(const Command& root, std::vector<std::string> words) {
  for (const std::string& word : words) {
    PERCH_RETURN_IF_ERROR(CheckText(absl::StrCat("the argument ", Quoted(word)), word));
  }
  Arguments arguments;
  Operands& operands = arguments.operands;
  KnownFlags known = {{"-h", ""}, {"--help", ""}, {"--version", ""}};
  // Where in `arguments.flags` a word starts that can only be a prompt.
  std::optional<size_t> prompt_at;
  Enter(root, arguments, known);
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (*word == "--") {
      operands.separator = operands.words.size();
      operands.words.insert(operands.words.end(), word + 1, words.end());
      break;
    }
    if (IsFlag(*word, known)) {
      if (!arguments.path.back()->takes_prompt) {
        const ptrdiff_t index = word - words.begin();
        SplitShortFlags(index, known, words);
        word = words.begin() + index;
      }
      const size_t equals = word->find('=');
      const std::string name = word->substr(0, equals);
      const auto flag = known.find(name);
      if (flag == known.end()) return UnknownFlag(name, arguments, known);
      arguments.flags.push_back(name);
      if (equals != std::string::npos) {
        if (flag->second.empty()) return absl::InvalidArgumentError(name + " takes no value");
        const std::string& value = arguments.flags.emplace_back(word->substr(equals + 1));
        if (HasSpace(value)) {
          arguments.doubtful_flag = *word;
          if (!CouldBeValue(flag->second, value)) prompt_at = arguments.flags.size() - 2;
        }
      } else if (flag->second == kOptionalBool) {
        arguments.flags.emplace_back("true");
      } else if (!flag->second.empty()) {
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
  if (prompt_at && arguments.path.back()->takes_prompt && operands.words.empty()) {
    TakeAsPrompt(*prompt_at, arguments);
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
  } else if (words.empty() && command.takes_prompt && !arguments.doubtful_flag.empty()) {
    fault = absl::StrCat("needs a prompt, and took ", Quoted(arguments.doubtful_flag),
                         " for a flag; if that is the prompt, give it on stdin with -");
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
