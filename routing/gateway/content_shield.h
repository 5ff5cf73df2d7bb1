#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "routing/gateway/lease.h"
#include "routing/gateway/verdict.h"
#include "routing/wire/request.h"

namespace perch {

// One request with short stand-ins in place of what the proxy must not have. Safe to read from any
// thread.
class ContentShield {
 public:
  // `exact` are strings of `original`, in any order and perhaps repeated.
  ContentShield(std::unique_ptr<const ModelRequest> original, std::vector<JsonSpan> exact,
                const Lease& lease);

  // What the proxy is given.
  const ModelRequest& shielded() const { return *shielded_; }
  size_t original_bytes() const { return original_->body().size(); }
  std::vector<std::string> StandIns() const;
  // Whether `request` has one of the stand-ins, as a request that was made from this one does.
  bool Recognises(const ModelRequest& request) const;

  // Why the provider must not get what the proxy made of the request, if so.
  std::optional<Verdict> Check(const ModelRequest& returned) const;
  // The body of `returned`, which has passed Check, with the originals back in it.
  std::string Restore(const ModelRequest& returned) const;

 private:
  // A stand-in, and the block that has it.
  struct Place {
    absl::string_view stand_in;
    const RequestBlock* block;
  };

  bool IsStandIn(JsonSpan value) const;
  std::vector<Place> PlacesIn(const ModelRequest& request) const;
  std::optional<Verdict> CheckResults(const ModelRequest& returned) const;
  Verdict ExplainMissing(const Place& place, const ModelRequest& returned) const;
  // How many stand-ins are in the text, and how many of those are whole strings.
  std::pair<size_t, size_t> CountStandIns(const ModelRequest& request) const;

  std::unique_ptr<const ModelRequest> original_;
  std::unique_ptr<const ModelRequest> shielded_;
  // Parts of `original_`, by stand-in.
  std::map<std::string, absl::string_view, std::less<>> originals_;
};

}  // namespace perch
