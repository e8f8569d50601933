# A user's project, built against an installed optatlas by check.sh.
cmake_minimum_required(VERSION 3.22)
project(solver CXX)
find_package(optatlas 0.1 REQUIRED)
add_executable(logged ${EXAMPLES}/logged_solver.cc)
target_link_libraries(logged optatlas::client)
add_executable(in_process ${EXAMPLES}/in_process_solver.cc)
target_link_libraries(in_process optatlas::report)
