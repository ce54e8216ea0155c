# What the scripts of long runs share. Finished runs are kept, and interrupted ones go on.
set -euo pipefail
D=${TMCLI_DATA:?Set TMCLI_DATA to the folder of data sets that docs/results.md describes}
R=${RUNS:-runs/benchmarks}
MINILM=sentence-transformers/all-MiniLM-L6-v2
mkdir -p "$R"

run() {
    local name=$1
    shift
    # The figures stand beside published ones, so they keep the published splits as they are.
    tmcli "$@" -o "$R/$name" --resume --keep-overlap
}

network() {
    run "$@" --precision "${PRECISION:-auto}"
}

# The variants come on standard input.
compare() {
    local name=$1
    shift
    cat >"$R/$name.toml"
    network "$name" compare "$@" --config "$R/$name.toml"
}
