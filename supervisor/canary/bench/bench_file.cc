#include "supervisor/canary/bench/bench_file.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "base/environment.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/text.h"
#include "policy/agent.h"
#include "policy/config_table.h"
#include "policy/limits.h"
#include "policy/style/levels.h"
#include "routing/canary/comparison.h"

namespace perch {
namespace {

constexpr size_t kMaxFileBytes = 16 << 20;

// A file saved with either line end gives the same text.
std::string WithLineFeeds(absl::string_view text) {
  return absl::StrReplaceAll(StripBom(text), {{"\r\n", "\n"}});
}

class BenchReader {
 public:
  explicit BenchReader(std::string directory) : directory_(std::move(directory)) {}

  void Read(ConfigTable& root, BenchFile& file) const {
    v1::CanarySpec& spec = file.spec;
    if (const auto agent = root.Choice("agent", AgentNames())) spec.set_agent(AgentNames()[*agent]);
    std::string model;
    root.Text("model", model);
    file.budget_usd = root.Amount("budget_usd").value_or(0);
    if (const auto margin = root.Amount("success_margin")) spec.set_success_margin(*margin);
    if (const auto cap = root.Amount("cost_cap_usd")) spec.set_cost_cap_usd(*cap);
    uint32_t units = 0;
    root.Count("min_units", kLeastPairs, units);
    spec.set_min_units(units);
    uint32_t repeats = 3;
    root.Count("min_repeats", 3, repeats);
    spec.mutable_bench()->set_min_repeats(repeats);
    root.Count("max_repeats", repeats, file.max_repeats);
    root.Count("parallel", 1, file.parallel);

    v1::Arm& control = *spec.add_arms();
    control.set_name("direct");
    control.set_path(v1::PATH_DIRECT);
    control.set_model(model);
    ReadStyle(root, control);
    root.Table("arms", [&](ConfigTable& arms) {
      for (const std::string& name : arms.Keys()) {
        if (absl::EqualsIgnoreCase(name, control.name())) {
          arms.Reject(name, "is the control, which every bench has; its model is the file's");
        }
        arms.Table(name, [&](ConfigTable& keys) { *spec.add_arms() = ReadArm(keys, name, model); });
      }
    });
    BenchTask usual{.repository = directory_};
    ReadSetting(root, usual);
    root.Table("tasks", [&](ConfigTable& tasks) {
      for (const std::string& name : tasks.Keys()) {
        BenchTask& task = file.tasks.emplace_back(usual);
        task.name = name;
        spec.mutable_bench()->add_tasks(name);
        tasks.Table(name, [&](ConfigTable& keys) { ReadTask(keys, task); });
      }
    });
  }

 private:
  static void ReadStyle(ConfigTable& keys, v1::Arm& arm) {
    std::string name;
    keys.Text("style", name);
    if (!keys.Has("style")) return;
    const absl::StatusOr<v1::StyleLevel> level = ParseLevel(name);
    if (!level.ok())
      return keys.Reject("style", absl::StrCat("is wrong: ", level.status().message()));
    arm.set_style(*level);
  }

  static v1::Arm ReadArm(ConfigTable& keys, const std::string& name, const std::string& model) {
    const std::vector<std::string> paths = {"direct", "headroom", "caveman"};
    v1::Arm arm;
    arm.set_name(name);
    arm.set_model(model);
    keys.Text("model", *arm.mutable_model());
    ReadStyle(keys, arm);
    const size_t named = std::ranges::find(paths, absl::AsciiStrToLower(name)) - paths.begin();
    const std::optional<size_t> given = keys.Choice("path", paths);
    if (!given && named == paths.size() && !keys.Has("model") && !keys.Has("style")) {
      keys.Reject("path", "is missing, and the arm is not named for a path");
    }
    arm.set_path(static_cast<v1::Path>(v1::PATH_DIRECT + given.value_or(named % paths.size())));
    return arm;
  }

  std::string Absolute(absl::string_view path) const {
    const bool in_home = absl::ConsumePrefix(&path, "~/");
    const std::filesystem::path base = in_home ? ValueOf(CurrentEnvironment(), "HOME") : directory_;
    const std::string joined = (base / std::string(path)).lexically_normal();
    return joined.size() > 1 ? std::string(absl::StripSuffix(joined, "/")) : joined;
  }

  // The keys that the file's top level gives to every task.
  void ReadSetting(ConfigTable& keys, BenchTask& task) const {
    keys.Text("repository", task.repository);
    task.repository = Absolute(task.repository);
    keys.Text("commit", task.commit);
    keys.Text("check", task.check);
    task.check = WithLineFeeds(task.check);
    keys.Duration("timeout", task.timeout);
  }

  void ReadTask(ConfigTable& keys, BenchTask& task) const {
    ReadSetting(keys, task);
    std::string file;
    keys.Text("prompt", task.prompt);
    keys.Text("prompt_file", file);
    if (keys.Has("prompt") && keys.Has("prompt_file"))
      keys.Reject("prompt_file", "cannot stand beside prompt");
    if (!file.empty()) {
      const absl::StatusOr<std::string> text = ReadFile(Absolute(file), kMaxPromptBytes);
      if (!text.ok())
        return keys.Reject("prompt_file",
                           absl::StrCat("cannot be read: ", text.status().message()));
      if (!IsValidUtf8(*text) || absl::StrContains(*text, '\0'))
        return keys.Reject("prompt_file", "is not UTF-8; save it as UTF-8");
      task.prompt = *text;
    }
    task.prompt = WithLineFeeds(task.prompt);
    if (absl::StripAsciiWhitespace(task.prompt).empty())
      keys.Reject("prompt", "is missing or blank");
    if (task.prompt.size() > kMaxPromptBytes)
      keys.Reject("prompt", absl::StrCat("is over ", kMaxPromptBytes, " bytes"));
  }

  const std::string directory_;
};

}  // namespace

std::string BenchFile::Fingerprint() const {
  Sha256 hash;
  const auto add = [&hash](const std::string& part) {
    hash.Update(absl::StrCat(part.size(), ":", part));
  };
  for (const std::string& part :
       {spec.agent(),
        absl::StrCat(spec.success_margin(), " ", spec.cost_cap_usd(), " ", spec.min_units(), " ",
                     spec.bench().min_repeats(), " ", spec.arms_size())})
    add(part);
  for (const v1::Arm& arm : spec.arms()) {
    for (const std::string& part :
         {arm.name(), v1::Path_Name(arm.path()), arm.model(), NameOfLevel(arm.style())})
      add(part);
  }
  for (const BenchTask& task : tasks) {
    for (const std::string& part : {task.name, task.repository, task.commit, task.prompt,
                                    task.check, absl::FormatDuration(task.timeout)})
      add(part);
  }
  return hash.Finish().substr(0, 24);
}

absl::StatusOr<BenchFile> LoadBenchFile(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadFile(path, kMaxFileBytes);
  if (!text.ok()) return absl::InvalidArgumentError(text.status().message());
  PERCH_ASSIGN_OR_RETURN(const std::string directory,
                         RealPath(std::filesystem::absolute(path).parent_path()));
  const BenchReader reader(directory);
  BenchFile file;
  PERCH_RETURN_IF_ERROR(ConfigTable::Read(*text, path, [&](ConfigTable& root) {
    file = {};
    reader.Read(root, file);
  }));
  if (file.tasks.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, ": there is no task; add [tasks.NAME] with a prompt and a check"));
  }
  return file;
}

}  // namespace perch
