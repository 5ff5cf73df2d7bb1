// Which variables reach which process.
#pragma once

#include <string>
#include <vector>

#include "base/environment.h"

namespace perch {

// Every process of a session starts with this set to the session's id.
inline constexpr char kSessionIdVariable[] = "PERCH_SESSION_ID";
// And this, to the inode numbers of the pipes that are its stdout and stderr.
inline constexpr char kOutputPipesVariable[] = "PERCH_OUTPUT_PIPES";

// What any program needs to run: PATH, HOME, the locale, proxies and certificates, and the
// variables named in `also`. It has no model provider's credentials unless `also` names them.
Environment BasicVariables(const Environment& environment,
                           const std::vector<std::string>& also = {});

// What perch's own processes start with: the basic variables and perch's settings. A daemon that a
// client starts thus holds none of that client's credentials.
Environment ServiceVariables(const Environment& environment);

// Those that name a forward proxy or an authority for certificates.
Environment NetworkVariables(const Environment& environment);

// Adds 127.0.0.1 to NO_PROXY and no_proxy, so that a gateway is not asked for through a forward
// proxy.
void ExemptLoopback(Environment& environment);

// The variables of `environment` that hold credentials for `provider`.
Environment CredentialsOf(const std::string& provider, const Environment& environment);

// The values of those that hold any provider's key or token.
std::vector<std::string> ProviderKeys(const Environment& environment);

// Call it before an executor's variables are pointed at the gateway `url`. A session that is then
// started from inside that one can get the user's own values back, and so is neither chained to its
// parent's proxy nor billed to its parent.
void MarkGateway(const std::string& url, Environment& environment);
void UndoEnclosingGateway(Environment& environment);

// Without perch's own secrets and the marks of an enclosing session.
Environment ForCommand(Environment environment);

// ForCommand, and without the credentials of any model provider but `provider`, or the marks of an
// enclosing agent. With an empty `provider`, no credentials are left.
Environment ForAgent(const std::string& provider, Environment environment);

}  // namespace perch
