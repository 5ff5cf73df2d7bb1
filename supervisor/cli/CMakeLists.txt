perch_library(perch_cli
  SOURCES arguments.cc calling_session.cc canary_page.cc cancel_on_interrupt.cc console.cc flags.cc
          format.cc progress.cc render.cc render_artifact.cc render_canary.cc render_check.cc
          render_event.cc render_knowledge.cc render_traffic.cc run_request.cc text_filter.cc
          values.cc wire_view.cc
          commands/artifacts.cc commands/canary.cc commands/canary_bench.cc commands/canary_check.cc
          commands/chats.cc commands/daemon.cc commands/dashboard.cc
          commands/list.cc commands/mcp.cc commands/pin.cc commands/put.cc commands/retention.cc
          commands/run.cc commands/sessions.cc commands/style.cc commands/style_compress.cc
          commands/manual.cc commands/style_import.cc commands/token.cc
          commands/drain.cc commands/nodes.cc render_nodes.cc
          mcp/artifact_tools.cc mcp/running_calls.cc mcp/schema.cc mcp/server.cc
          mcp/session_tools.cc
  DEPENDS perch_agent_events perch_base perch_bench perch_check perch_client perch_config perch_hash
          perch_masked_text perch_memory_file perch_pin_check perch_policy
          nlohmann_json::nlohmann_json Threads::Threads)
perch_precompile(perch_cli)
target_include_directories(perch_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
set_source_files_properties(flags.cc commands/manual.cc mcp/server.cc PROPERTIES
  COMPILE_DEFINITIONS PERCH_VERSION="${PROJECT_VERSION}")

# These commands use the daemon's own code, which the library above does without.
add_executable(perch main.cc commands/backup.cc commands/doctor.cc)
target_link_libraries(perch PRIVATE perch_cli perch_api perch_doctor OpenSSL::Crypto)
