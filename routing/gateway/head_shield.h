#pragma once

#include <optional>
#include <string>
#include <vector>

#include "routing/gateway/lease.h"
#include "routing/gateway/verdict.h"
#include "routing/http/head.h"

namespace perch {

// One request's head, without its secrets. The provider's credential gets a stand-in of the same
// scheme and prefix, by which a proxy tells a key from a login. The query is withheld, and so is
// every field that a proxy is not known to need.
class HeadShield {
 public:
  // `original` has no hop-by-hop fields.
  HeadShield(HttpHead original, const Lease& lease);

  // What the proxy is given. It has no target yet.
  const HttpHead& shielded() const { return shielded_; }

  // `returned` has the trace id that only this request was given.
  bool HasTrace(const HttpHead& returned) const;
  // `returned` has a trace id that some request was given.
  static bool IsOwnTrace(const HttpHead& returned);
  // `returned` has this credential's stand-in.
  bool HasStandIn(const HttpHead& returned) const;

  std::optional<Verdict> Check(const HttpHead& returned) const;
  // `returned`, with the original's target, secrets and whatever else the proxy left out.
  HttpHead Restore(HttpHead returned) const;

  // The fields of the shielded head or the returned one, a line each. A credential shows only as
  // what it is.
  std::string Describe(const HttpHead& head) const;

 private:
  bool IsStandIn(absl::string_view value) const;

  HttpHead original_;
  HttpHead shielded_;
  std::string trace_id_;
  std::vector<std::string> stand_ins_;
};

// Removes the fields that steer a proxy, as far as to another upstream.
void RemoveProxyControls(HttpHead& request);

// Whether the request is authenticated by a ChatGPT login, which a proxy sends to a host of its
// own.
bool HasChatGptLogin(const HttpHead& request);

}  // namespace perch
