// Makes one answer of those that the nodes gave to the same request. Pure functions.
#pragma once

#include <vector>

#include "perch/v1/artifact_service.pb.h"
#include "perch/v1/daemon_service.pb.h"
#include "perch/v1/session_service.pb.h"
#include "perch/v1/style_service.pb.h"

namespace perch {

// A page token is a place in an order that all nodes share, so any node can take it.
v1::ListSessionsResponse Merge(const v1::ListSessionsRequest& request,
                               std::vector<v1::ListSessionsResponse> pages);
v1::ListArtifactsResponse Merge(const v1::ListArtifactsRequest& request,
                                std::vector<v1::ListArtifactsResponse> pages);
v1::ListChatsResponse Merge(const v1::ListChatsRequest& request,
                            std::vector<v1::ListChatsResponse> pages);
v1::ListChatStylesResponse Merge(const v1::ListChatStylesRequest& request,
                                 std::vector<v1::ListChatStylesResponse> pages);

// The first of `parts` is that of the node that was asked.
v1::GetStatusResponse Merge(const v1::GetStatusRequest&, std::vector<v1::GetStatusResponse> parts);
v1::GetActivityResponse Merge(const v1::GetActivityRequest&,
                              const std::vector<v1::GetActivityResponse>& parts);
v1::SetQueueModeResponse Merge(const v1::SetQueueModeRequest&,
                               std::vector<v1::SetQueueModeResponse> parts);
v1::PurgeArtifactsResponse Merge(const v1::PurgeArtifactsRequest&,
                                 const std::vector<v1::PurgeArtifactsResponse>& parts);

}  // namespace perch
