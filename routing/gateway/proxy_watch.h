#pragma once

#include <condition_variable>
#include <mutex>

#include "routing/gateway/books.h"
#include "routing/paths/proxy_process.h"

namespace perch {

// Ends the session when its proxy fails, with the reason that fits. Safe to call from any thread.
class ProxyWatch {
 public:
  ProxyWatch(const ProxyProcess& proxy, Books& books, absl::Duration hang_timeout)
      : proxy_(proxy), books_(books), hang_timeout_(hang_timeout) {}

  absl::Duration hang_timeout() const { return hang_timeout_; }

  // Around each request that the proxy is given.
  void BeginRequest();
  void EndRequest();

  // It may wait a moment for requests to end.
  void OnExit();
  // Ends the session if the proxy has exited or is about to, and tells whether it has.
  bool NoticeExit();
  // DEADLINE_EXCEEDED means that it hangs. Any other message says what it did.
  void OnFault(const absl::Status& fault);

 private:
  bool AwaitIdle(absl::Duration patience);
  void ReportExit(bool busy);

  const ProxyProcess& proxy_;
  Books& books_;
  const absl::Duration hang_timeout_;
  std::mutex mutex_;
  std::condition_variable idle_;
  int held_requests_ = 0;
};

}  // namespace perch
