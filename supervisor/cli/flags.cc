#include "supervisor/cli/flags.h"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "supervisor/cli/arguments.h"

namespace perch {
namespace {

// Operands never reach CLI11, so the usage line comes from the command.
class HelpFormatter : public CLI::Formatter {
 public:
  explicit HelpFormatter(std::string usage) : usage_(std::move(usage)) { column_width(28); }

  std::string make_usage(const CLI::App*, std::string) const override { return usage_; }
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_type_size() == 0) return "";
    const std::string value = option->get_type_name();
    return value == kOptionalBool ? value : " " + value;
  }

 private:
  std::string usage_;
};

void DescribeCommand(const std::vector<const Command*>& path, CLI::App& app) {
  const Command& command = *path.back();
  const std::string operands = command.subcommands.empty() ? command.usage : "COMMAND";
  app.formatter(std::make_shared<HelpFormatter>(absl::StrCat(
      "\nUsage: ", FullName(path), " [OPTIONS]", operands.empty() ? "" : " ", operands, "\n")));
  for (const Command& subcommand : command.subcommands) {
    app.add_subcommand(subcommand.name, subcommand.summary)->group("Commands");
  }
  app.footer(absl::StrCat("Examples:\n  ", absl::StrJoin(command.examples, "\n  ")));
}

const CLI::Option* AddFlag(const Flag& flag, CLI::App& app) {
  if (flag.value_name.empty()) return app.add_flag(flag.names)->description(flag.help);
  return app.add_option(flag.names)
      ->description(flag.help)
      ->type_name(flag.value_name)
      ->allow_extra_args(false)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

void Store(const std::vector<std::string>&, bool* target) { *target = true; }
void Store(const std::vector<std::string>& values, FlagValue* target) { *target = values.back(); }
void Store(const std::vector<std::string>& values, std::vector<std::string>* target) {
  *target = values;
}

}  // namespace

absl::StatusOr<CommandLine> ParseCommandLine(const Command& root,
                                             const std::vector<std::string>& words) {
  PERCH_ASSIGN_OR_RETURN(const Arguments arguments, SplitArguments(root, words));
  CLI::App app(arguments.path.back()->summary);
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", "perch " PERCH_VERSION, "Print the version");
  DescribeCommand(arguments.path, app);
  std::vector<std::pair<const Flag*, const CLI::Option*>> options;
  for (auto command = arguments.path.rbegin(); command != arguments.path.rend(); ++command) {
    for (const Flag& flag : (*command)->flags) options.emplace_back(&flag, AddFlag(flag, app));
  }

  try {
    app.parse(std::vector<std::string>(arguments.flags.rbegin(), arguments.flags.rend()));
  } catch (const CLI::CallForHelp&) {
    return CommandLine{.text = app.help()};
  } catch (const CLI::CallForVersion& version) {
    return CommandLine{.text = absl::StrCat(version.what(), "\n")};
  } catch (const CLI::ParseError& error) {
    return absl::InvalidArgumentError(error.what());
  }
  PERCH_RETURN_IF_ERROR(CheckComplete(arguments));
  for (const auto& [flag, option] : options) {
    const std::vector<std::string>& values = option->results();
    if (values.empty()) continue;
    std::visit([&values](auto* target) { Store(values, target); }, flag->target);
  }
  return CommandLine{.command = arguments.path.back(), .operands = arguments.operands};
}

}  // namespace perch
