#pragma once

#include "routing/gateway/exchange.h"
#include "routing/gateway/proxy_watch.h"
#include "routing/gateway/secrets.h"
#include "routing/gateway/witness.h"

namespace perch {

// Where the proxy's requests arrive. It checks each against what the proxy was given, puts back
// what was shielded, and takes it to the provider. Safe to call from any thread.
class OuterSide {
 public:
  // The arguments must outlive this.
  OuterSide(const Exchanges& exchanges, const Secrets& secrets, Witness& witness, ProxyWatch& watch,
            Books& books)
      : exchanges_(exchanges), secrets_(secrets), witness_(witness), watch_(watch), books_(books) {}

  void Serve(HttpStream& proxy, HttpHead head);

 private:
  // Ends the session if there is one.
  void LookForViolation(const Exchange& exchange, const HttpHead& head,
                        const ModelRequest& request);
  void Forward(HttpStream& proxy, Exchange& exchange, HttpHead head, const ModelRequest& request);

  const Exchanges& exchanges_;
  const Secrets& secrets_;
  Witness& witness_;
  ProxyWatch& watch_;
  Books& books_;
};

}  // namespace perch
