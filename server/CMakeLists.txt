find_package(PkgConfig REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

optatlas_library(store store optatlas_report optatlas_common SQLite::SQLite3 PkgConfig::zstd)

# The concurrent core has no network in it, so that ThreadSanitizer can test it.
optatlas_library(core . optatlas_store prometheus-cpp::core spdlog::spdlog)
file(GLOB ingest_sources CONFIGURE_DEPENDS ingest/*.cc)
target_sources(optatlas_core PRIVATE ${ingest_sources})

optatlas_library(rpc rpc optatlas_core optatlas_grpc gRPC::grpc++_reflection)
add_subdirectory(http)

add_executable(optatlas-server main.cc)
target_link_libraries(optatlas-server PRIVATE optatlas_rpc optatlas_http optatlas_program)
