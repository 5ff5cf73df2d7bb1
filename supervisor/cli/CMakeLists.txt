perch_library(perch_cli
  SOURCES arguments.cc cancel_on_interrupt.cc console.cc flags.cc
          format.cc progress.cc render.cc render_artifact.cc render_event.cc run_request.cc
          text_filter.cc values.cc
          commands/artifacts.cc commands/chats.cc commands/daemon.cc commands/doctor.cc
          commands/list.cc commands/mcp.cc commands/put.cc commands/retention.cc commands/run.cc
          commands/sessions.cc commands/style.cc commands/style_files.cc
          commands/canary.cc commands/dashboard.cc commands/pin.cc render_traffic.cc wire_view.cc
          calling_session.cc render_knowledge.cc
          commands/canary_bench.cc commands/canary_check.cc canary_page.cc render_canary.cc
          render_check.cc
          mcp/artifact_tools.cc mcp/running_calls.cc mcp/schema.cc mcp/server.cc
          mcp/session_tools.cc
  DEPENDS perch_agent_events perch_base perch_bench perch_check perch_client perch_hash perch_masked_text
          perch_memory_file
          perch_policy perch_config perch_pin_check nlohmann_json::nlohmann_json Threads::Threads)
perch_precompile(perch_cli)
target_include_directories(perch_cli SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
set_source_files_properties(flags.cc commands/doctor.cc mcp/server.cc PROPERTIES
  COMPILE_DEFINITIONS PERCH_VERSION="${PROJECT_VERSION}")

add_executable(perch main.cc)
target_link_libraries(perch PRIVATE perch_cli perch_api)
install(TARGETS perch)
