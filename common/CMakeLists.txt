# What the server and the clients both need of the operating system.
optatlas_library(common . optatlas_advise absl::cleanup absl::synchronization
                 gRPC::grpc++ OpenSSL::Crypto)

find_package(CLI11 CONFIG REQUIRED)
optatlas_library(program program optatlas_common CLI11::CLI11)
