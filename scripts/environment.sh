# Sourced by the other scripts: finds the checkout and makes virtual environments.
set -euo pipefail
export PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONDONTWRITEBYTECODE  # pip is told not to compile, so modules are cached on first use
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# enter_environment FOLDER: makes it if need be, with $PYTHON, and puts it first on the path.
enter_environment() {
    [ -x "$1/bin/pip" ] || "${PYTHON:-python3}" -m venv "$1"
    PATH=$(cd "$1/bin" && pwd):$PATH
}

# install_editable [EXTRA]: into $VENV or .venv, unless nothing compiled has changed since last time.
install_editable() {
    "${PYTHON:-python3}" "$root/scripts/editable.py" "$@"
    enter_environment "${VENV:-$root/.venv}"
}

# Sets $scratch to a folder that goes when the script ends.
make_scratch() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# copy_sources FOLDER: the files of the checkout without its builds, for a build with other settings.
copy_sources() {
    mkdir -p "$1"
    git -C "$root" ls-files -z --cached --others --exclude-standard |
        tar -C "$root" --null --files-from - -cf - | tar -C "$1" -xf -
}

# refresh_sources FOLDER: the same, but what was built there stays, so the next build is quick.
refresh_sources() {
    mkdir -p "$1"
    find "$1" -mindepth 1 -maxdepth 1 ! -name build -exec rm -rf {} +
    copy_sources "$1"
}

# read_project EXPRESSION: prints it, given the tables `project` and `build` of pyproject.toml.
read_project() {
    python -c "import sys, tomllib; tables = tomllib.load(sys.stdin.buffer)
project, build = tables['project'], tables['build-system']
print($1)" <"$root/pyproject.toml"
}

# The build requirements of every system, zig among them.
install_build_tools() {
    pip install --quiet --no-compile $(read_project "*(r.split(';')[0] for r in build['requires'])")
}

# fetch_python PLATFORM VERSION FOLDER: conda-forge's Python for another system.
fetch_python() {
    [ -d "$3/conda-meta" ] || CONDA_OVERRIDE_OSX=14.0 micromamba create --quiet --yes \
        --override-channels --channel conda-forge --platform "$1" --prefix "$3" "python=$2"
}
