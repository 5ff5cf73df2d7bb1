#include "routing/knowledge/catalogue.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/sha256.h"
#include "base/text.h"
#include "routing/wire/json.h"

namespace perch {
namespace {

// Providers take names of 64 characters, and Claude Code puts "mcp__perch__" before each.
constexpr size_t kMaxNameBytes = 52;
constexpr size_t kDigestDigits = 8;

std::string FullName(const std::string& owner, const std::string& tool) {
  std::string name = absl::StrCat(owner, "__", tool);
  if (name.size() <= kMaxNameBytes) return name;
  return absl::StrCat(Utf8Head(name, kMaxNameBytes - kDigestDigits - 1), "_",
                      Sha256Hex(name).substr(0, kDigestDigits));
}

struct Offer {
  size_t owner;
  const OfferedTool* tool;
};

// The tool's entry under another name. Several sources' results together fit no output schema.
std::string EntryFor(const OfferedTool& tool, const std::string& name, const std::string& sources,
                     bool federated) {
  const JsonDocument entry(tool.json);
  std::string json =
      absl::StrCat(R"({"name":)", JsonQuote(name), R"(,"description":)",
                   JsonQuote(absl::StrCat("[", sources, "] ", entry.root()["description"].Text())));
  for (const JsonSpan member : entry.root().children()) {
    if (member.key() == "name" || member.key() == "description") continue;
    if (federated && member.key() == "outputSchema") continue;
    absl::StrAppend(&json, ",", JsonQuote(member.key()), ":", member.raw());
  }
  return json + "}";
}

bool CanBeFederated(const std::vector<Offer>& offers) {
  const auto schema = [](const Offer& offer) {
    return JsonDocument(offer.tool->json).root()["inputSchema"].Fingerprint("description");
  };
  return std::ranges::all_of(offers, [&](const Offer& offer) {
    return offer.tool->is_read && schema(offer) == schema(offers[0]);
  });
}

}  // namespace

Catalogue::Catalogue(const std::vector<ToolOwner>& owners) {
  std::map<std::string, std::vector<Offer>> offers_by_name;
  const auto full_name = [&owners](const Offer& offer) {
    return FullName(owners[offer.owner].name, offer.tool->name);
  };
  for (size_t owner = 0; owner < owners.size(); ++owner) {
    if (!owners[owner].tools) continue;
    for (const OfferedTool& tool : *owners[owner].tools) {
      const Offer offer{owner, &tool};
      if (!routes.try_emplace(full_name(offer), tool.name, std::vector{owner}).second) continue;
      offers_by_name[tool.name].push_back(offer);
    }
  }
  // A source that is down may have a tool of any name.
  const bool all_are_known =
      std::ranges::all_of(owners, [](auto& owner) { return owner.tools.has_value(); });

  std::vector<std::string> entries;
  for (const auto& [name, offers] : offers_by_name) {
    const auto [own_name, is_free] = routes.try_emplace(name, name);
    const bool is_alone = offers.size() == 1;
    const bool keeps_name =
        is_free && name.size() <= kMaxNameBytes &&
        (is_alone ? all_are_known || offers[0].tool->is_read : CanBeFederated(offers));
    std::vector<std::string> sources;
    for (const Offer& offer : offers) {
      sources.push_back(owners[offer.owner].name);
      if (keeps_name) own_name->second.owners.push_back(offer.owner);
      if (is_free && !keeps_name) own_name->second.alternatives.push_back(full_name(offer));
      if (!keeps_name || !is_alone) {
        entries.push_back(EntryFor(*offer.tool, full_name(offer), sources.back(), false));
      }
    }
    if (!keeps_name) continue;
    const OfferedTool& first = *offers[0].tool;
    // One that is down is asked too, or its absence would read as its having nothing.
    for (size_t owner = 0; first.is_read && owner < owners.size(); ++owner) {
      if (owners[owner].tools || std::ranges::count(owners[owner].reads, name) == 0) continue;
      own_name->second.owners.push_back(owner);
      sources.push_back(owners[owner].name);
    }
    entries.push_back(sources.size() == 1
                          ? first.json
                          : EntryFor(first, name, absl::StrJoin(sources, ", "), true));
  }
  listing = absl::StrCat("[", absl::StrJoin(entries, ","), "]");
}

}  // namespace perch
