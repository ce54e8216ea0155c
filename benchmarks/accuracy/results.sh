#!/usr/bin/env bash
# This script trains the models on AG News and CoNLL-2003, and the comparisons, in docs/results.md.
#
# Usage: benchmarks/accuracy/results.sh [PART...]
# Each function below is a part. With no argument, all parts run in order.
source "$(dirname "$0")/common.sh"
RECIPES=$(dirname "$0")/../../recipes

ag_news() {
    for method in svm nb; do
        run ag-$method baseline "$D/ag_news" --method $method
    done
    for method in ffn cnn bilstm; do
        run_network ag-$method baseline "$D/ag_news" --method $method
    done
    run_network ag-frozen finetune "$D/ag_news" --train-size 10000 --freeze
    run_network ag-finetune finetune "$D/ag_news" --train-size 10000
}

deep_cnns() {
    for method in dpcnn charcnn vdcnn; do
        run_network ag-$method baseline "$D/ag_news" --method $method
    done
}

ag_news_recipe() {
    run_network ag finetune "$D/ag_news" --config "$RECIPES/ag_news.toml"
}

conll_baselines() {
    for method in svm crf nb; do
        run conll-$method baseline "$D/conll2003" --method $method
    done
}

conll_networks() {
    run wiki-vectors vectors train "$D/wikipedia" --epochs 5
    run_network conll-bilstm baseline "$D/conll2003" --method bilstm --vectors "$R/wiki-vectors"
    run_network conll-frozen finetune "$D/conll2003" --freeze
    run_network conll-frozen-bilstm finetune "$D/conll2003" --freeze --head bilstm
    run_network conll-finetune finetune "$D/conll2003" --epochs 1
}

conll_recipe() {
    run_network conll finetune "$D/conll2003" --config "$RECIPES/conll2003.toml"
}

own_bert_recipe() {
    run own-bert pretrain "$D/ag_news" --config "$RECIPES/own_bert_pretrain.toml"
    run own-classifier finetune "$D/ag_news" --config "$RECIPES/own_bert_finetune.toml" --model "$R/own-bert"
}

pretraining_on_ag_news() {
    run ag-bert pretrain "$D/ag_news" --preset tiny --max-time 5m
    run ag-random pretrain "$D/ag_news" --steps 0 --init random
    run ag-corpus pretrain "$D/ag_news" --steps 0 --init corpus
    for start in bert random corpus; do
        for seed in 0 1 2; do
            run "ag-100-$start-$seed" finetune "$D/ag_news" --model "$R/ag-$start" --train-size 100 --seed $seed
            run "ag-100-$start-frozen-$seed" finetune "$D/ag_news" --model "$R/ag-$start" --train-size 100 --seed $seed --freeze
        done
    done
    # An untrained network needs a higher learning rate and more steps. These were the best on dev.
    for seed in 0 1 2; do
        tuned=(finetune "$D/ag_news" --train-size 100 --epochs 20 --seed $seed)
        run "ag-100-random-tuned-$seed" "${tuned[@]}" --model "$R/ag-random" --lr 1e-3
        run "ag-100-corpus-tuned-$seed" "${tuned[@]}" --model "$R/ag-corpus" --lr 3e-4
    done
}

contrastive_pretraining() {
    run ag-contrastive pretrain "$D/ag_news" --preset tiny --contrastive --max-time 5m --probe "$D/ag_news"
    run vectors-news vectors train "$D/ag_news" --epochs 10
    compare_variants contrastive "$D/ag_news" --train-sizes 100 --seeds 5 --model "$R/ag-contrastive" <<TOML
[variants]
frozen = {}
fewshot = {}
vectors = { method = "logreg", vectors = "$R/vectors-news" }
TOML
}

adapting_minilm() {
    for data in banking77 wiki_events; do
        run "$data-adapted" pretrain "$D/$data" --model $MINILM --contrastive --steps 140 --probe "$D/$data"
    done
}

pretraining_on_wikipedia() {
    run wiki-vocab vocab "$D/wikipedia" --cased
    run wiki-bert pretrain "$D/wikipedia" --vocab "$R/wiki-vocab" --max-time 20m
    run wiki-random pretrain "$D/wikipedia" --vocab "$R/wiki-vocab" --steps 0 --init random
    for start in bert random; do
        run "conll-wiki-$start" finetune "$D/conll2003" --model "$R/wiki-$start"
        run "conll-wiki-$start-frozen" finetune "$D/conll2003" --model "$R/wiki-$start" --freeze
    done
}

leak_removal() {
    for data in ag_news bbc banking77 conll2003; do
        method=svm
        if [ $data = conll2003 ]; then
            method=crf
        fi
        run "$data-kept" baseline "$D/$data" --method "$method"
        tmcli baseline "$D/$data" --method "$method" -o "$R/$data-default" --resume
    done
}

scorer_checks() {
    tmcli score "$D/conlleval/output.txt"
    tmcli evaluate dslim/bert-base-NER "$D/conll2003" --decode argmax
}

run_parts "ag_news deep_cnns ag_news_recipe conll_baselines conll_networks conll_recipe own_bert_recipe
    pretraining_on_ag_news contrastive_pretraining adapting_minilm pretraining_on_wikipedia leak_removal
    scorer_checks" "$@"
