#pragma once

#include <memory>
#include <vector>

#include "base/elastic_pool.h"
#include "supervisor/access/gate.h"
#include "supervisor/cluster/front_call.h"

namespace grpc {
class Service;
}  // namespace grpc

namespace perch {

// The services of perch.v1 as a node's clients see them. Each call that `gate` admits goes to
// `route` on `pool`. Both must outlive the result.
std::vector<std::shared_ptr<grpc::Service>> MakeFront(
    const Gate& gate, ElasticPool& pool, const std::function<void(FrontCallPtr)>& route);

}  // namespace perch
