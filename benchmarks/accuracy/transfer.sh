#!/usr/bin/env bash
# Makes the runs behind the figures of docs/transfer.md: all parts, or those that are named.
source "$(dirname "$0")/common.sh"
AG_SMALL=("$D/ag_news" --train-sizes 128 --seeds 3 --eval-size 1000 --dev-size 100)

self_trained() {
    compare "$1" "$2" --train-sizes "$3" --seeds 5 <<TOML
[variants]
frozen = {}
self-trained = { method = "frozen", unlabeled = "$2" }
TOML
}

unlabeled() {
    self_trained few "$D/ag_news" 32
}

skewed() {
    python -m benchmarks.accuracy.make_imbalanced "$D/ag_news" "$R/skewed-data"
    self_trained skewed "$R/skewed-data" 100
}

student() {
    network teacher finetune "$D/ag_news" --train-size 10000
    network student distill "$R/teacher" "$D/ag_news" --train-size 10000 --keep-layers 1 \
        --unlabeled "$D/ag_news" --unlabeled-size 30000
    network untaught finetune "$D/ag_news" --train-size 10000 --keep-layers 1
}

restraint() {
    compare restraint "${AG_SMALL[@]}" <<TOML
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

domain() {
    network general pretrain "$D/wikipedia" --steps 2000
    network adapted pretrain "$D/ag_news" --model "$R/general" --steps 1000 --lr 1e-3
    compare domain "$D/ag_news" --train-sizes 128 --seeds 3 --eval-size 1000 \
        --model "$R/general" <<TOML
[variants]
finetune = { track-forgetting = true }
aux-mlm = { method = "finetune", aux-mlm = true, track-forgetting = true }
adapted = { method = "finetune", model = "$R/adapted" }
TOML
}

sequential() {
    network conll finetune "$D/conll2003" --epochs 1 --model $MINILM --lr 3e-4
    compare wnut "$D/wnut17" --train-sizes 500 --seeds 3 --eval-size 1000 <<TOML
[variants]
finetune = { model = "$MINILM", lr = 3e-4, epochs = 6 }
after-conll = { method = "finetune", model = "$R/conll", lr = 3e-4, epochs = 6, track-forgetting = true }
TOML
}

second_task() {
    compare chunks "$D/conll2003" --train-sizes 500 --seeds 3 --eval-size 1000 --model $MINILM <<TOML
[variants]
finetune = { lr = 3e-4, epochs = 6 }
with-chunks = { method = "finetune", lr = 3e-4, epochs = 6, also = [{ data = "$D/conll2003", label-column = 3 }] }
TOML
}

(($#)) || set -- unlabeled skewed student restraint domain sequential second_task
for part; do "$part"; done
