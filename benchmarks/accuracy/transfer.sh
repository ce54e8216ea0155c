#!/usr/bin/env bash
# This script trains the models under "Transfer learning techniques" in docs/results.md.
#
# Usage: benchmarks/accuracy/transfer.sh [PART...]
# The last command lists the parts. With no argument, all parts run in order.
source "$(dirname "$0")/common.sh"
AG_SMALL=("$D/ag_news" --train-sizes 128 --seeds 3 --eval-size 1000 --dev-size 100)

# compare_self_training NAME DATA SIZE trains a frozen encoder with and without self-training.
compare_self_training() {
    compare_variants "$1" "$2" --train-sizes "$3" --seeds 5 <<TOML
[variants]
frozen = {}
self-trained = { method = "frozen", unlabeled = "$2" }
TOML
}

self_training() {
    compare_self_training self-training "$D/ag_news" 32
}

self_training_imbalanced() {
    python -m benchmarks.accuracy.make_imbalanced "$D/ag_news" "$R/imbalanced-data"
    compare_self_training imbalanced "$R/imbalanced-data" 100
}

self_training_tagger() {
    compare_variants self-trained-tagger "$D/conll2003" --train-sizes 100 --seeds 3 --eval-size 1000 \
        --model distilbert/distilbert-base-cased <<TOML
[variants]
frozen = {}
frozen-self-trained = { method = "frozen", unlabeled = "$D/conll2003", unlabeled-size = 2000 }
finetune = {}
finetune-self-trained = { method = "finetune", unlabeled = "$D/conll2003", unlabeled-size = 2000 }
TOML
}

distillation() {
    run_network teacher finetune "$D/ag_news" --train-size 10000
    run_network student distill "$R/teacher" "$D/ag_news" --train-size 10000 --keep-layers 1 \
        --unlabeled "$D/ag_news" --unlabeled-size 30000
    run_network student-without-teacher finetune "$D/ag_news" --train-size 10000 --keep-layers 1
}

static_student() {
    local name
    for name in banking77 clinc150 ag_news; do
        run_network "$name-teacher" finetune "$D/$name" --freeze --train-size 1000 --eval-size 3000
        run_network "$name-static" distill "$R/$name-teacher" "$D/$name" --student static \
            --train-size 1000 --eval-size 3000 --unlabeled "$D/$name"
    done
}

freezing_and_lora() {
    compare_variants freezing-and-lora "${AG_SMALL[@]}" <<TOML
[variants]
finetune = {}
frozen = {}
gradual = {}
lora = {}
freeze-layers = { method = "finetune", freeze-layers = 3 }
layer-decay = { method = "finetune", layer-decay = 0.8 }
slanted = { method = "finetune", schedule = "slanted" }
self-trained = { method = "finetune", unlabeled = "$D/ag_news", unlabeled-size = 3000 }
TOML
}

domain_adaptation() {
    run_network general pretrain "$D/wikipedia" --steps 2000
    run_network adapted pretrain "$D/ag_news" --model "$R/general" --steps 1000 --lr 1e-3
    compare_variants domain "$D/ag_news" --train-sizes 128 --seeds 3 --eval-size 1000 \
        --model "$R/general" <<TOML
[variants]
finetune = { track-forgetting = true }
aux-mlm = { method = "finetune", aux-mlm = true, track-forgetting = true }
adapted = { method = "finetune", model = "$R/adapted" }
TOML
}

sequential_transfer() {
    run_network conll-minilm finetune "$D/conll2003" --epochs 1 --model $MINILM --lr 3e-4
    compare_variants wnut "$D/wnut17" --train-sizes 500 --seeds 3 --eval-size 1000 <<TOML
[variants]
finetune = { model = "$MINILM", lr = 3e-4, epochs = 6 }
after-conll = { method = "finetune", model = "$R/conll-minilm", lr = 3e-4, epochs = 6, track-forgetting = true }
TOML
}

auxiliary_task() {
    compare_variants chunks "$D/conll2003" --train-sizes 500 --seeds 3 --eval-size 1000 --model $MINILM <<TOML
[variants]
finetune = { lr = 3e-4, epochs = 6 }
with-chunks = { method = "finetune", lr = 3e-4, epochs = 6, also = [{ data = "$D/conll2003", label-column = 3 }] }
TOML
}

run_parts "self_training self_training_imbalanced self_training_tagger distillation static_student
    freezing_and_lora domain_adaptation sequential_transfer auxiliary_task" "$@"
