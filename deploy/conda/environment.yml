# Everything that builds optatlas, for users without root. docs/deployment.md has the commands.
name: optatlas
channels: [conda-forge]
dependencies:
  - c-compiler
  - cxx-compiler
  - cmake
  - ninja
  - pkg-config
  - cli11
  - cpp-httplib
  - eigen
  - fast_float
  - icu
  - libabseil
  - libgrpc
  - libprotobuf
  - libsqlite
  - openssl
  - prometheus-cpp
  - rapidjson
  - re2
  - spdlog
  - zlib
  - zstd
  # For npm, which fetches Chart.js: conda-forge has no package of it.
  - nodejs
