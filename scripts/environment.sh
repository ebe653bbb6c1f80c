# Sourced by the other scripts. `prepare EXTRAS` makes .venv match the lock file.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
needed=$(<"$root/.python-version")

recent_enough() {
  "$1" -c "import sys; sys.exit(sys.version_info < (${needed/./, }))" 2>/dev/null
}

find_python() {
  local python=${PYTHON:-$(command -v "python$needed" || echo python3)}
  if ! recent_enough "$python"; then
    echo "soakd: Python $needed or later is needed, and $python is not that; set PYTHON to one" >&2
    exit 2
  fi
  command -v "$python"
}

# make_environment PYTHON FOLDER. It deletes nothing: users install their own targets there.
make_environment() {
  if [ -e "$2/pyvenv.cfg" ] && ! recent_enough "$2/bin/python"; then
    echo "soakd: $2 has no Python $needed or later; move it away, run this again," \
      "and install again what you had added to it" >&2
    exit 2
  fi
  [ -x "$2/bin/pip" ] || "$1" -m venv --without-scm-ignore-files "$2" >&2
}

prepare() {
  local wanted stamp=$venv/.installed-${1//,/-}
  wanted=$(cat "$root/pyproject.toml" "$root/requirements.lock" | cksum)
  [ -f "$stamp" ] && [ "$(<"$stamp")" = "$wanted $root" ] && return
  local python
  python=$(find_python)
  echo "soakd: installing into $venv" >&2
  make_environment "$python" "$venv"
  "$venv/bin/python" -m pip install --quiet --quiet --constraint "$root/requirements.lock" \
    --editable "$root[$1]" >&2
  echo "$wanted $root" >"$stamp"
}
