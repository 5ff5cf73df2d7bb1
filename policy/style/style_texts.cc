#include "policy/style/style_texts.h"

#include <set>

#include "policy/style/built_in_texts.h"
#include "policy/style/checkout.h"
#include "policy/style/levels.h"

namespace perch {
namespace {

using Skills = std::map<std::string, StyleTexts::SkillText>;

void AddParagraph(std::string& text, absl::string_view paragraph) {
  if (!paragraph.empty()) absl::StrAppend(&text, text.empty() ? "" : "\n\n", paragraph);
}

std::string FirstLine(v1::StyleLevel level) {
  return absl::StrCat("Output style: ", NameOfLevel(level), ".");
}

std::string BuiltInFragment(const BuiltInLevel& level, const StyleConfig& config) {
  std::string text = FirstLine(level.level);
  AddParagraph(text, level.rule);
  AddParagraph(text, kExactnessRules);
  if (!config.lean) {
    AddParagraph(text, kWritingHabits);
    AddParagraph(text, "Examples of the wording, whose facts are made up:");
    AddParagraph(text, level.examples);
  }
  if (config.auto_clarity) AddParagraph(text, kAutoClarityRule);
  return text;
}

// Built-in paragraphs stand in for those that the checkout lacks.
std::string UpstreamFragment(const BuiltInLevel& level, const StyleConfig& config,
                             const std::string& body) {
  const FilteredText upstream = FilterUpstream(body, {.level = NameOfLevel(level.level),
                                                      .keeps_examples = !config.lean,
                                                      .keeps_auto_clarity = config.auto_clarity});
  std::string text = FirstLine(level.level);
  AddParagraph(text, upstream.text);
  if (!upstream.has_level_row) AddParagraph(text, level.rule);
  if (config.auto_clarity && !upstream.has_auto_clarity) AddParagraph(text, kAutoClarityRule);
  return text;
}

absl::StatusOr<Skills::const_iterator> FindSkill(const Skills& skills, const std::string& name) {
  constexpr char kPrefix[] = "caveman-";
  for (const std::string& spelling :
       {name, kPrefix + name, std::string(absl::StripPrefix(name, kPrefix))}) {
    if (const auto found = skills.find(spelling); found != skills.end()) return found;
  }
  const auto append = [](std::string* list, const auto& skill) { *list += skill.first; };
  return absl::NotFoundError(absl::StrCat("there is no skill called \"", OneLine(name, 64),
                                          "\"; there are ", absl::StrJoin(skills, ", ", append)));
}

const char* RulesOf(v1::Profile profile) {
  switch (profile) {
    case v1::PROFILE_INVESTIGATOR:
      return kInvestigatorRules;
    case v1::PROFILE_BUILDER:
      return kBuilderRules;
    case v1::PROFILE_REVIEWER:
      return kReviewerRules;
    default:
      return "";
  }
}

}  // namespace

StyleTexts::StyleTexts(const StyleConfig& config) {
  if (config.checkout.empty()) {
    for (const BuiltInLevel& level : kBuiltInLevels) {
      levels_[level.level] = BuiltInFragment(level, config);
    }
    for (const BuiltInSkill& skill : kBuiltInSkills) {
      skills_[skill.name] = {.description = skill.description, .body = skill.body};
    }
    return;
  }

  const absl::StatusOr<Skills> upstream = ReadCheckout(config.checkout);
  status_ = upstream.status();
  if (!status_.ok()) return;
  for (const BuiltInLevel& level : kBuiltInLevels) {
    levels_[level.level] = level.level == v1::STYLE_LEVEL_MICRO
                               ? BuiltInFragment(level, config)
                               : UpstreamFragment(level, config, upstream->at("caveman").body);
  }
  // A skill goes with any level, so it may mention none.
  for (const auto& [name, skill] : *upstream) {
    skills_[name] = {.description = FilterUpstream(skill.description, {}).text,
                     .body = FilterUpstream(skill.body, {}).text};
  }
}

absl::StatusOr<std::string> StyleTexts::Compose(v1::StyleLevel level,
                                                const std::vector<std::string>& skills,
                                                v1::Profile profile) const {
  std::string text;
  if (level == v1::STYLE_LEVEL_CONCISE) {
    text = "Answer concisely.";
  } else if (level != v1::STYLE_LEVEL_OFF && level != v1::STYLE_LEVEL_UNSPECIFIED) {
    PERCH_RETURN_IF_ERROR(status_);
    const auto found = levels_.find(level);
    if (found == levels_.end()) {
      return absl::InvalidArgumentError(absl::StrCat("there is no level number ", level));
    }
    text = found->second;
  }

  std::set<std::string> added;
  for (const std::string& name : skills) {
    PERCH_RETURN_IF_ERROR(status_);
    PERCH_ASSIGN_OR_RETURN(const auto skill, FindSkill(skills_, name));
    if (added.insert(skill->first).second) {
      AddParagraph(text, absl::StrCat("Skill: ", skill->first, ".\n", skill->second.body));
    }
  }
  AddParagraph(text, RulesOf(profile));
  if (text.size() <= kMaxInjectedBytes) return text;
  return absl::InvalidArgumentError(absl::StrCat("the style, skills and profile come to ",
                                                 text.size(), " bytes, and the limit is 32 KiB"));
}

}  // namespace perch
