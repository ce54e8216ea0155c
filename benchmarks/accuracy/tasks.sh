#!/usr/bin/env bash
# Makes the runs behind docs/tasks.md: benchmarks/accuracy/tasks.sh PART...
source "$(dirname "$0")/common.sh"
TO_GERMAN="translate English to German: "

goemotions() {
    run goemotions-svm baseline "$D/goemotions"
    network goemotions finetune "$D/goemotions"
}

mrpc() {
    run mrpc-svm baseline "$D/mrpc"
    network mrpc finetune "$D/mrpc"
}

squad_stock() {
    tmcli evaluate distilbert/distilbert-base-cased-distilled-squad "$D/squad" \
        --precision "${PRECISION:-auto}"
}

squad() {
    python -m benchmarks.accuracy.make_squad_split "$D/squad/dev-v1.1.json.gz" "$R/squad-data"
    run squad-overlap baseline "$R/squad-data"
    # Unlike the default model for questions, this one was never taught to mark answers.
    network squad finetune "$R/squad-data" --model $MINILM --max-time 12m --epochs 1 \
        --batch-size 16
}

multi30k() {
    run multi30k-copy baseline "$D/multi30k"
    network multi30k finetune "$D/multi30k" --prefix "$TO_GERMAN" --max-time 20m --epochs 1
    tmcli evaluate google-t5/t5-small "$D/multi30k" --prefix "$TO_GERMAN" --precision "${PRECISION:-auto}"
}

(($#)) || set -- goemotions mrpc squad_stock squad multi30k
for part; do "$part"; done
