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
    local venv=${VENV:-$root/.venv}
    local stamp=$venv/binid-${1:-core}.stamp
    enter_environment "$venv"
    if [ -e "$stamp" ] && [ -z "$(
        find "$root"/{binid,csrc,setup.py,pyproject.toml} -newer "$stamp" \
            \( -name '*.pyx' -o -name '*.pxd' -o -name '*.[ch]' -o -name setup.py -o -name '*.toml' \)
    )" ]; then
        return
    fi
    echo "Compiling binid and installing it into $venv; this takes a minute or two." >&2
    pip install --quiet --no-compile --editable "$root${1:+[$1]}"
    touch "$stamp"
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
