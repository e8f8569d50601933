add_subdirectory(readers)

find_package(CLI11 CONFIG REQUIRED)
optatlas_library(cli cli optatlas_report optatlas_readers optatlas_workloads CLI11::CLI11)
add_executable(optatlas cli/main.cc)
target_link_libraries(optatlas PRIVATE optatlas_cli)
