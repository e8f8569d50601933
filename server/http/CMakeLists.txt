find_package(httplib CONFIG QUIET)
if(NOT httplib_FOUND)  # Debian ships no config file.
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
  add_library(httplib::httplib ALIAS PkgConfig::httplib)
endif()
optatlas_library(http . optatlas_core httplib::httplib OpenSSL::SSL)
# Where the library is only a header, this turns its TLS on.
target_compile_definitions(optatlas_http PRIVATE CPPHTTPLIB_OPENSSL_SUPPORT)
