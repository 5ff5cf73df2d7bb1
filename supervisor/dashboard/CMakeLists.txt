# The page's files, and the chart library, are linked in, so the daemon needs none of them on disk.
find_file(CHART_JS chart.js/chart.min.js PATHS /usr/share/javascript REQUIRED)
file(GLOB assets CONFIGURE_DEPENDS assets/*.css assets/*.html assets/*.js assets/*.svg)
list(APPEND assets ${CHART_JS})
foreach(path ${assets})
  get_filename_component(name ${path} NAME)
  string(MAKE_C_IDENTIFIER ${name} symbol)
  # Neither ninja nor ccache sees what the assembler includes, so a change must show in assets.inc.
  file(SHA256 ${path} digest)
  string(APPEND embedded "PERCH_ASSET(${symbol}, \"${name}\", \"${path}\")  // ${digest}\n")
endforeach()
file(CONFIGURE OUTPUT assets.inc CONTENT "${embedded}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})

perch_library(perch_dashboard_access SOURCES access.cc DEPENDS perch_access)

perch_library(perch_dashboard SOURCES api_bridge.cc assets.cc dashboard.cc
  DEPENDS perch_dashboard_access perch_grpc perch_http perch_policy perch_wire)
target_include_directories(perch_dashboard SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
