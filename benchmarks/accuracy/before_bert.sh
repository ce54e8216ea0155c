#!/usr/bin/env bash
# This script trains the models under "Word vectors, language models and ULMFiT" in docs/results.md.
#
# Usage: benchmarks/accuracy/before_bert.sh [PART...]
# Each function below is a part. With no argument, all parts run in order.
source "$(dirname "$0")/common.sh"

word_vectors() {
    run vectors-news vectors train "$D/ag_news" --epochs 10
}

# This part needs the run of word_vectors.
mean_vector_classifier() {
    compare_variants mean-vector "$D/ag_news" --train-sizes 100 --seeds 5 <<TOML
[variants]
svm = {}
vectors = { method = "logreg", vectors = "$R/vectors-news" }
TOML
}

language_models() {
    run ngram pretrain "$D/ag_news" --arch ngram --vocab-size 10000
    run ngram-public pretrain "$D/ag_news" --arch ngram --vocab "$R/ngram" --public-corpus
    for arch in feedforward awd-lstm; do
        run_network $arch pretrain "$D/ag_news" --arch $arch --vocab "$R/ngram" --epochs 3
    done
}

ulmfit() {
    LM_TIME=5m bash "$(dirname "$0")/../../recipes/ulmfit.sh" "$D/wikipedia" "$D/ag_news" "$R/ulmfit" \
        --train-size 100
    compare_variants pretrained "$D/ag_news" --train-sizes 100 --seeds 5 <<TOML
[variants]
ulmfit = { model = "$R/ulmfit/adapted" }
TOML
    run untrained pretrain "$D/ag_news" --arch awd-lstm --steps 0
    compare_variants scratch "$D/ag_news" --train-sizes 1000 --seeds 3 <<TOML
[variants]
scratch = { method = "ulmfit", model = "$R/untrained", gradual = false, layer-decay = 1.0, epochs = 10 }
TOML
}

contextual_vectors() {
    for arch in elmo flair; do
        run_network $arch pretrain "$D/conll2003" "$D/ag_news" --arch $arch --max-time 30m
    done
    compare_variants contextual "$D/conll2003" --train-sizes 1000 <<TOML
[variants]
bilstm = {}
elmo = { method = "bilstm", vectors = "$R/elmo" }
flair = { method = "bilstm", vectors = "$R/flair" }
TOML
}

# This part needs the runs of word_vectors and ulmfit. docs/ladder.png shows its results.
learning_curves() {
    run_network bert pretrain "$D/ag_news" --steps 2500
    compare_variants before-bert-curves "$D/ag_news" --train-sizes 32,128,512,2048 --seeds 2 --eval-size 1000 <<TOML
[variants]
svm = {}
word-vectors = { method = "logreg", vectors = "$R/vectors-news" }
ulmfit = { model = "$R/ulmfit/adapted" }
own-bert = { method = "finetune", model = "$R/bert" }
minilm = { method = "finetune" }
TOML
}

run_parts "word_vectors mean_vector_classifier language_models ulmfit contextual_vectors learning_curves" "$@"
