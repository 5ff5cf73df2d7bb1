// The messages of MCP that perch writes. Those for a server are on one line.
#pragma once

#include <cstdint>
#include <string>

#include "routing/knowledge/source.h"

namespace perch {

inline constexpr absl::string_view kLatestMcpVersion = "2025-11-25";
inline constexpr int kParseError = -32700;
inline constexpr int kMethodNotFound = -32601;
inline constexpr int kInvalidParameters = -32602;

bool IsKnownMcpVersion(absl::string_view version);

std::string RpcRequest(uint64_t id, absl::string_view method, absl::string_view parameters);
std::string InitializeParameters();
// The version of MCP that a server's answer to that agrees to, or why there is none.
absl::StatusOr<std::string> AgreedVersion(SourceAnswer answer);
std::string InitializedNotification();
std::string CancelNotification(uint64_t id);
// To a server's own request. perch offers a server nothing, so it answers only a ping.
std::string ResponseToServer(JsonSpan request);

// The `result` or `error` member of a response.
std::string RpcResult(absl::string_view json);
std::string RpcError(int code, absl::string_view message);
// An entry of a tool's `content`, and a whole result of one such.
std::string TextPart(absl::string_view text);
std::string TextResult(absl::string_view text, bool is_error);
std::string RpcResponse(absl::string_view id, absl::string_view member);

}  // namespace perch
