add_subdirectory(readers)

optatlas_library(client cpp optatlas_common optatlas_grpc optatlas_report ZLIB::ZLIB Threads::Threads)

optatlas_library(cli cli optatlas_client optatlas_readers optatlas_workloads optatlas_program)
add_executable(optatlas cli/main.cc)
target_link_libraries(optatlas PRIVATE optatlas_cli)
