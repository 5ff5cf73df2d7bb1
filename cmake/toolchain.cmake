# Compiler and linker settings, and the helper that declares a library.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# Most of perch waits for the kernel, so the default build favours compile time. Targets that
# touch every byte ask for -O2 themselves. NDEBUG matches how Debian builds gRPC and Abseil.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()
add_compile_definitions(NDEBUG)
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffunction-sections)
add_link_options(-Wl,--gc-sections -Wl,--as-needed)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
  # It suspects every function that takes a temporary and returns a reference to something else.
  add_compile_options(-Wno-dangling-reference)
endif()
if(PERCH_WERROR)
  add_compile_options(-Werror)
endif()
if(PERCH_SANITIZE)
  add_compile_options(-fsanitize=${PERCH_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${PERCH_SANITIZE})
  # With this macro Protobuf's headers lay a map field out differently from Debian's library.
  add_compile_options(-U__SANITIZE_THREAD__)
  if(PERCH_SANITIZE MATCHES thread)
    # libstdc++ derives this from that macro. Without it, shared_ptr takes a shortcut that looks
    # like a race.
    add_compile_definitions(_GLIBCXX_TSAN=1)
  endif()
  if(PERCH_WERROR AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # gcc warns that the thread sanitizer does not model Asio's fences.
    add_compile_options(-Wno-error=tsan)
  endif()
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM)
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_SLOPPINESS=pch_defines,time_macros
      ${CCACHE_PROGRAM})
  if(PERCH_BATCH)
    # Spares each miss a run of the preprocessor.
    list(INSERT CMAKE_CXX_COMPILER_LAUNCHER 1 CCACHE_DEPEND=1)
  endif()
endif()

include(CheckLinkerFlag)
check_linker_flag(CXX -fuse-ld=mold PERCH_HAS_MOLD)
if(PERCH_HAS_MOLD)
  add_link_options(-fuse-ld=mold)
endif()

include_directories(${PROJECT_SOURCE_DIR})

# perch_library(NAME SOURCES file... [DEPENDS target...])
function(perch_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPENDS" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  target_link_libraries(${name} PUBLIC ${ARG_DEPENDS})
endfunction()

# Precompiles the headers that nearly every file of `target` includes, and any more that are given.
function(perch_precompile target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <functional> <map> <memory> <optional> <set> <string> <vector>
    <absl/status/statusor.h> <absl/strings/str_cat.h> <absl/time/time.h>
    <google/protobuf/generated_message_reflection.h> <google/protobuf/map_field_inl.h>
    <google/protobuf/message.h> ${ARGN})
endfunction()

# For a program that runs once for each session. Loading thirty shared libraries would take most of a
# short session's time, and a page or more of each in every process. mold takes each symbol from the
# first library that has it, so archives go first.
function(perch_link_lean target)
  if(PERCH_HAS_MOLD AND NOT PERCH_SANITIZE)
    get_filename_component(libraries ${Protobuf_LIBRARY} DIRECTORY)
    file(GLOB archives ${libraries}/libabsl_*.a ${libraries}/libprotobuf.a)
    target_link_options(${target} PRIVATE ${archives} -static-libstdc++ -static-libgcc)
  endif()
endfunction()
