#!/usr/bin/env bash
# Install the last commit from a wheel and from a git URL, make the package read-only, and run the
# README on every engine from an empty folder, with empty caches. Linux only.
#
#     benchmarks/installs.sh python3.11 python3.15
set -euo pipefail
: "${1:?name one or more Python interpreters}"
repo=$(cd "$(dirname "$0")/.." && pwd)
url="git+file://$repo@$(git -C "$repo" rev-parse HEAD)"
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
# CmdStan is 1 GB, so all the installs share one.
export BNPZOO_STAN_HOME=${BNPZOO_STAN_HOME:-$work/stan}

# Root ignores permissions until it gives up this capability.
confine=()
[ "$(id -u)" != 0 ] || confine=(setpriv --bounding-set=-dac_override --inh-caps=-dac_override)

user() {
    "${confine[@]}" env -u PYTHONPATH -u XDG_CACHE_HOME -u NUMBA_CACHE_DIR -u BNPZOO_CACHE \
        HOME="$place/home" PATH="$place/venv/bin:$PATH" MPLBACKEND=Agg "$@"
}

fail() {
    echo "FAILED: $1" >&2
    exit 1
}

check() (
    cd "$place/run"
    package=$(user python -c 'import bnpzoo; print(bnpzoo.__path__[0])')
    chmod -R a-w "$package"
    for folder in $(find "$package" -type d); do
        if user touch "$folder/probe" 2>/dev/null; then fail "$folder can be written"; fi
    done
    user bnpzoo install-stan

    awk '/^```/ { code = /^```py/; next } code' "$repo/README.md" >readme.py
    smooth=$(grep -o 'bnpzoo smooth [^`]*' "$repo/README.md")
    sed '1s/.*/day,level/' "$package/examples/nile.csv" >data.csv
    user $smooth
    user NUMBA_DEBUG_CACHE=1 $smooth &>cache.log
    grep -q 'data loaded' cache.log || fail "Numba's cache was not read"
    if grep 'data saved' cache.log; then fail "Numba compiled again"; fi
    for engine in pymc stan; do
        sed "s/engine=\"stan\"/engine=\"$engine\"/" readme.py >"with_$engine.py"
        user python "with_$engine.py"
        rm band.csv band.png
        user $smooth --engine $engine
        test -s band.csv -a -s band.png
        user bnpzoo demo --engine $engine
    done
)

for python in "$@"; do
    for source in wheel git; do
        place=$(mktemp -d -p "$work")
        mkdir "$place/home" "$place/run"
        "$python" -m venv "$place/venv"
        pip=("$place/venv/bin/python" -m pip)
        "${pip[@]}" install --quiet --upgrade pip # 23.0 refuses a file URL with extras
        if [ $source = wheel ]; then
            "${pip[@]}" wheel --quiet --no-deps --wheel-dir "$place" "$url"
            "${pip[@]}" install --quiet "$(echo "$place"/*.whl)[all]"
        else
            "${pip[@]}" install --quiet "bnpzoo[all] @ $url"
        fi
        check
        echo "PASSED: $source, $("$python" -V)," $("${pip[@]}" list --format=freeze |
            grep -iE '^(pymc|arviz|nutpie|cmdstanpy|numba|numpy)==')
    done
done
