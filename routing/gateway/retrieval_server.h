#pragma once

#include <string>

#include "routing/http/stream.h"
#include "routing/paths/proxy_process.h"

namespace perch {

// Answers one request to an MCP server, over Streamable HTTP and without sessions, whose only tool
// is the proxy's retrieval tool.
void ServeRetrieval(HttpStream& client, const HttpHead& head, ProxyProcess& proxy);

}  // namespace perch
