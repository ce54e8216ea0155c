#!/usr/bin/env bash
# This script trains the models under "Other tasks" in docs/results.md.
#
# Usage: benchmarks/accuracy/tasks.sh [PART...]
# Each function below is a part. With no argument, all parts run in order.
source "$(dirname "$0")/common.sh"
TO_GERMAN="translate English to German: "

goemotions() {
    run goemotions-svm baseline "$D/goemotions"
    run_network goemotions finetune "$D/goemotions"
}

mrpc() {
    run mrpc-svm baseline "$D/mrpc"
    run_network mrpc finetune "$D/mrpc"
}

# These figures are without --keep-overlap, so the part calls tmcli directly.
mrpc_frozen() {
    tmcli baseline "$D/mrpc" -o "$R/mrpc-svm-default" --resume
    for encoding in separate joint; do
        tmcli finetune "$D/mrpc" --freeze --pair-encoding $encoding -o "$R/mrpc-frozen-$encoding" --resume
    done
}

# These figures are without --keep-overlap too.
stsb() {
    tmcli baseline "$D/stsb" -o "$R/stsb-svm" --resume
    tmcli finetune "$D/stsb" --freeze -o "$R/stsb-frozen" --resume
    tmcli finetune "$D/stsb" -o "$R/stsb" --resume
    tmcli finetune "$D/stsb" --pair-encoding joint -o "$R/stsb-joint" --resume
}

# A model with a published score checks the SQuAD reader, the windows and the scorer.
squad_hub_model() {
    tmcli evaluate distilbert/distilbert-base-cased-distilled-squad "$D/squad" \
        --precision "${PRECISION:-auto}"
}

squad() {
    python -m benchmarks.accuracy.make_squad_split "$D/squad/dev-v1.1.json.gz" "$R/squad-data"
    run squad-overlap baseline "$R/squad-data"
    # Unlike the default model for question answering, MiniLM was not fine-tuned to find answer spans.
    run_network squad finetune "$R/squad-data" --model $MINILM --max-time 12m --epochs 1 \
        --batch-size 16
}

multi30k() {
    run multi30k-copy baseline "$D/multi30k"
    run_network multi30k finetune "$D/multi30k" --prefix "$TO_GERMAN" --max-time 20m --epochs 1
    tmcli evaluate google-t5/t5-small "$D/multi30k" --prefix "$TO_GERMAN" --precision "${PRECISION:-auto}"
}

run_parts "goemotions mrpc mrpc_frozen stsb squad_hub_model squad multi30k" "$@"
