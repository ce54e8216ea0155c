# The accuracy scripts share these settings and functions. Finished runs are kept, and interrupted
# runs are resumed, so a script can be repeated.
set -euo pipefail
D=${TMCLI_DATA:?Set TMCLI_DATA to the folder of data sets that docs/results.md describes}
R=${RUNS:-runs/benchmarks}
MINILM=sentence-transformers/all-MiniLM-L6-v2
mkdir -p "$R"

# run NAME COMMAND... runs a tmcli command that writes to $R/NAME.
run() {
    local name=$1
    shift
    # The figures are compared with published ones, so the published splits must stay as they are.
    tmcli "$@" -o "$R/$name" --resume --keep-overlap
}

# run_network NAME COMMAND... does the same for a command that takes --precision.
run_network() {
    run "$@" --precision "${PRECISION:-auto}"
}

# compare_variants NAME OPTION... compares the variants that it reads as TOML from standard input.
compare_variants() {
    local name=$1
    shift
    cat >"$R/$name.toml"
    # The techniques are compared on one encoder, unless an OPTION or a variant names another.
    run_network "$name" compare --model sentence-transformers/all-MiniLM-L6-v2 "$@" --config "$R/$name.toml"
}

# run_parts ALL_PARTS [PART...] calls each PART, or every function in ALL_PARTS if none is named.
run_parts() {
    local all_parts=$1 part
    shift
    for part in ${*:-$all_parts}; do
        "$part"
    done
}
