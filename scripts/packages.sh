# Sourced by ./dev and the other scripts.

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Installs those of the given Debian packages that are missing. Elsewhere than on Debian and its
# relatives, or with OPTATLAS_NO_INSTALL set, it does nothing.
install_packages() {
  [[ -z ${OPTATLAS_NO_INSTALL:-} ]] && command -v dpkg-query >/dev/null || return 0
  local missing=() package
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}
