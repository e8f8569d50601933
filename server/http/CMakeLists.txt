pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
optatlas_library(http . optatlas_core PkgConfig::httplib OpenSSL::SSL)
