#pragma once

#include "policy/tenant.h"
#include "supervisor/api/calls.h"

namespace perch {

// Sets `result` to what `work` returns on `executor`, given the request's tenant.
template <typename Executor, typename Request, typename Result, typename Work>
grpc::ServerUnaryReactor* AnswerForTenant(grpc::CallbackServerContext* context, Executor& executor,
                                          const Request* request, Result* result, Work work) {
  return Answer(context, executor, [=]() -> absl::Status {
    PERCH_ASSIGN_OR_RETURN(const std::string tenant, ResolveTenant(request->tenant()));
    PERCH_ASSIGN_OR_RETURN(*result, work(tenant));
    return absl::OkStatus();
  });
}

}  // namespace perch
