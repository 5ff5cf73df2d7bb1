# Preloaded into the real programs by tests/e2e/torture/disk.py.
add_library(perch-shadow-disk MODULE shadow_disk.cc)
# It is loaded into system tools too, which bring no sanitizer runtime.
target_compile_options(perch-shadow-disk PRIVATE -fno-sanitize=all)
target_link_options(perch-shadow-disk PRIVATE -fno-sanitize=all)
set_target_properties(perch-shadow-disk PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(tests perch-shadow-disk)
