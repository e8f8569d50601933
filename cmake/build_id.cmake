# Writes OUTPUT, which defines the version and a digest of the sources that decide a report.
file(GLOB_RECURSE sources ${ROOT}/lib/* ${ROOT}/proto/*)
set(digests "")
foreach(source ${sources})
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}${COMPILER}")
string(SUBSTRING ${digest} 0 12 digest)
file(WRITE ${OUTPUT} "#include \"lib/base/build_id.h\"
const char* optatlas::BuildId() { return \"${VERSION}+${digest}\"; }
")
