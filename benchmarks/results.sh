#!/usr/bin/env bash
# Makes every run behind docs/results.md, in about three hours on two cores. Finished runs are kept.
set -euo pipefail
D=${TMCLI_DATA:?Set TMCLI_DATA to the folder of data sets that docs/results.md describes}
R=${1:-runs/results}

run() {
    local name=$1
    shift
    tmcli "$@" -o "$R/$name" --resume
}

run ag-svm baseline "$D/ag_news"
run ag-nb baseline "$D/ag_news" --method nb
run ag-frozen finetune "$D/ag_news" --train-size 10000 --freeze
run ag-finetune finetune "$D/ag_news" --train-size 10000

run conll-svm baseline "$D/conll2003"
run conll-crf baseline "$D/conll2003" --method crf
run conll-frozen finetune "$D/conll2003" --freeze
run conll-finetune finetune "$D/conll2003" --epochs 1

run ag-bert pretrain "$D/ag_news" --preset tiny --max-time 5m
run ag-random pretrain "$D/ag_news" --steps 0 --init random
run ag-corpus pretrain "$D/ag_news" --steps 0 --init corpus
for start in bert random corpus; do
    for seed in 0 1 2; do
        run "ag-100-$start-$seed" finetune "$D/ag_news" --model "$R/ag-$start" --train-size 100 --seed $seed
        run "ag-100-$start-frozen-$seed" finetune "$D/ag_news" --model "$R/ag-$start" --train-size 100 --seed $seed --freeze
    done
done
# An untrained network needs a higher rate and more steps. These were the best on dev.
for seed in 0 1 2; do
    tuned=(finetune "$D/ag_news" --train-size 100 --epochs 20 --seed $seed)
    run "ag-100-random-tuned-$seed" "${tuned[@]}" --model "$R/ag-random" --lr 1e-3
    run "ag-100-corpus-tuned-$seed" "${tuned[@]}" --model "$R/ag-corpus" --lr 3e-4
done

run wiki-vocab vocab "$D/wikipedia" --cased
run wiki-bert pretrain "$D/wikipedia" --vocab "$R/wiki-vocab" --max-time 20m
run wiki-random pretrain "$D/wikipedia" --vocab "$R/wiki-vocab" --steps 0 --init random
for start in bert random; do
    run "conll-wiki-$start" finetune "$D/conll2003" --model "$R/wiki-$start"
    run "conll-wiki-$start-frozen" finetune "$D/conll2003" --model "$R/wiki-$start" --freeze
done

run compare-ag compare "$D/ag_news" --train-sizes 32,128,512,2048 --seeds 3 --eval-size 2000
run compare-sst2 compare "$D/sst2" --folds 3 --train-sizes 128,1024 --eval-size 1000
run compare-es compare "$D/conll2002_es" --model distilbert/distilbert-base-multilingual-cased \
    --train-sizes 128,512 --eval-size 400

tmcli score "$D/conlleval/output.txt"
tmcli evaluate dslim/bert-base-NER "$D/conll2003" --decode argmax
tmcli report "$R" -o "$R/report.md"
