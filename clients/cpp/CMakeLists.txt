# Builds against an installed perch: cmake -S . -B build [-DCMAKE_PREFIX_PATH=PREFIX]
cmake_minimum_required(VERSION 3.25)
project(run_task LANGUAGES CXX)

find_package(perch 0.1 REQUIRED)

add_executable(run_task run_task.cc)
target_link_libraries(run_task PRIVATE perch::v1)
