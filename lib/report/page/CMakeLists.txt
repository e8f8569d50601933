# The page's sources and Chart.js become string constants of the report library.
find_file(CHART_JS NAMES chart.umd.min.js chart.umd.js chart.min.js
  PATH_SUFFIXES share/javascript/chart.js lib/node_modules/chart.js/dist
  DOC "Chart.js 3 or 4, as one file for browsers")
if(NOT CHART_JS)
  message(FATAL_ERROR "The run pages need Chart.js. Install libjs-chart.js, or run "
                      "`npm install --global chart.js@4` in the conda environment, or set CHART_JS.")
endif()

set(scripts ${CHART_JS} elements.js charts.js run_list.js run_page.js main.js)
set(script "")
foreach(file ${scripts})
  file(READ ${file} text)
  string(APPEND script "${text}\n")
endforeach()
string(REGEX REPLACE "//# sourceMappingURL=[^\n]*" "" script "${script}")
string(SHA256 script_digest "${script}")
string(REGEX REPLACE ".." "\\\\x\\0" script_digest ${script_digest})
file(READ page.css style)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${scripts} page.css)
configure_file(assets.cc.in assets.cc @ONLY)
target_sources(optatlas_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.cc)
