#!/usr/bin/env bash
# Makes the runs behind the figures of docs/before-bert.md: all parts, or those that are named.
source "$(dirname "$0")/common.sh"

vectors() {
    run vectors-news vectors train "$D/ag_news" --epochs 10
}

mean_vector() {
    compare mean-vector "$D/ag_news" --train-sizes 100 --seeds 5 <<TOML
[variants]
svm = {}
vectors = { method = "logreg", vectors = "$R/vectors-news" }
TOML
}

language_models() {
    run ngram pretrain "$D/ag_news" --arch ngram --vocab-size 10000
    run ngram-public pretrain "$D/ag_news" --arch ngram --vocab "$R/ngram" --public-corpus
    for arch in feedforward awd-lstm; do
        network $arch pretrain "$D/ag_news" --arch $arch --vocab "$R/ngram" --epochs 3
    done
}

ulmfit() {
    LM_TIME=5m bash "$(dirname "$0")/../../recipes/ulmfit.sh" "$D/wikipedia" "$D/ag_news" "$R/ulmfit" \
        --train-size 100
    compare pretrained "$D/ag_news" --train-sizes 100 --seeds 5 <<TOML
[variants]
ulmfit = { model = "$R/ulmfit/adapted" }
TOML
    run untrained pretrain "$D/ag_news" --arch awd-lstm --steps 0
    compare scratch "$D/ag_news" --train-sizes 1000 --seeds 3 <<TOML
[variants]
scratch = { method = "ulmfit", model = "$R/untrained", gradual = false, layer-decay = 1.0, epochs = 10 }
TOML
}

ladder() {
    network bert pretrain "$D/ag_news" --steps 2500
    compare ladder "$D/ag_news" --train-sizes 32,128,512,2048 --seeds 2 --eval-size 1000 <<TOML
[variants]
svm = {}
word-vectors = { method = "logreg", vectors = "$R/vectors-news" }
ulmfit = { model = "$R/ulmfit/adapted" }
own-bert = { method = "finetune", model = "$R/bert" }
minilm = { method = "finetune" }
TOML
}

(($#)) || set -- vectors mean_vector language_models ulmfit ladder
for part; do "$part"; done
