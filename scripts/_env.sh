# Sourced by the scripts beside it. Sets ROOT and PYTHON, and makes .venv if it is missing or older
# than the packaging files. EXTRAS names optional dependencies, which are pinned if they start with
# `dev`. FRAUD_IP_PYTHON names an interpreter that already has everything.
ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

find_python() {
  local candidate
  for candidate in python3 python3.13 python3.12 python3.11 python3.10 python; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "error: fraud-ip needs Python 3.10 or later; install it and put it on the PATH" >&2
  return 2
}

make_environment() {
  local stamp="$ROOT/.venv/installed-${EXTRAS:-base}" wanted python pins=()
  wanted=$(cat "$ROOT/pyproject.toml" "$ROOT/setup.py" "$ROOT/requirements-dev.lock" <(echo "$ROOT") | cksum)
  [ "$(cat "$stamp" 2>/dev/null)" = "$wanted" ] && return
  python=$(find_python) || exit 2
  echo "Installing into $ROOT/.venv; this takes a minute or two, once." >&2
  if ! "$python" -m venv "$ROOT/.venv" >&2; then
    echo "error: cannot make a virtual environment; on Debian or Ubuntu, install python3-venv" >&2
    exit 2
  fi
  [[ ${EXTRAS:-} == dev* ]] && pins=(--constraint "$ROOT/requirements-dev.lock")
  "$PYTHON" -m pip install --quiet ${pins[@]+"${pins[@]}"} --editable "$ROOT${EXTRAS:+[$EXTRAS]}" >&2 ||
    exit 1
  echo "$wanted" >"$stamp"
}

PYTHON=${FRAUD_IP_PYTHON:-$ROOT/.venv/bin/python}
[ -n "${FRAUD_IP_PYTHON:-}" ] || make_environment
PATH=$(dirname "$PYTHON"):$PATH
export PYTHONPATH=$ROOT/scripts${PYTHONPATH:+:$PYTHONPATH}
