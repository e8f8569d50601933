# Sourced by the scripts that need Python tools, from the repository's root.

source scripts/packages.sh

# install_group PYTHON GROUP installs a dependency group of pyproject.toml, unless it is there.
install_group() {
  local stamp
  stamp=$(dirname "$1")/.$2.toml
  cmp -s pyproject.toml "$stamp" && return
  "$1" -m pip install --quiet 'pip>=25.1'
  "$1" -m pip install --quiet --no-compile --group "$2"
  cp pyproject.toml "$stamp"
}

# use_tools GROUP puts the programs of a dependency group on PATH.
use_tools() {
  local folder=$PWD/.cache/python-$1
  if [[ ! -x $folder/bin/pip ]]; then
    install_packages python3-venv
    python3 -m venv "$folder"
  fi
  install_group "$folder/bin/python" "$1"
  PATH=$folder/bin:$PATH
}
