#pragma once

#include <google/protobuf/descriptor.h>

#include <vector>

namespace perch {

// Every method of perch.v1, service by service.
const std::vector<const google::protobuf::MethodDescriptor*>& RpcMethods();

}  // namespace perch
