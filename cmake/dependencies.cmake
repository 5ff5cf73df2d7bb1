# Debian's packages.

include(${CMAKE_CURRENT_LIST_DIR}/grpc.cmake)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(Protobuf REQUIRED)
find_package(simdjson CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
pkg_check_modules(CMARK REQUIRED IMPORTED_TARGET libcmark)
# Only its headers: the archive loads it when it is first needed.
pkg_check_modules(CURL REQUIRED libcurl>=7.88)
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(XML REQUIRED IMPORTED_TARGET libxml-2.0)
pkg_check_modules(YAML REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_library(GRPC_REFLECTION_LIBRARY grpc++_reflection REQUIRED)
find_library(ROCKSDB_LIBRARY rocksdb REQUIRED)
find_path(CLI11_INCLUDE_DIR CLI/CLI.hpp REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

# Debian 13's Abseil deprecates the only HexStringToBytes that Debian 12's has.
if(absl_VERSION VERSION_GREATER_EQUAL 20240722)
  add_compile_options(-Wno-deprecated-declarations)
endif()

# Like gRPC, RE2 is slow to find with pkg-config where it depends on Abseil.
find_library(RE2_LIBRARY re2 REQUIRED)
add_library(re2::re2 INTERFACE IMPORTED)
target_link_libraries(re2::re2 INTERFACE ${RE2_LIBRARY} absl::base absl::strings)
