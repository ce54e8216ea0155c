#!/usr/bin/env bash
# ULMFiT: recipes/ulmfit.sh GENERAL_TEXT LABELLED_DATA DIR [options for the last step]
# LM_TIME is the time for each of the two language models. Options that say how the data is read or
# cut go in DATA_OPTIONS, so that no test text is pretrained on. Repeat the command to go on.
set -euo pipefail
general=${1:?Give a corpus of general text} data=${2:?Give labelled data} out=${3:?Give a folder}
shift 3
read -ra reading <<<"--resume ${DATA_OPTIONS:-}"
lm=(--max-time "${LM_TIME:-10m}" --precision "${PRECISION:-auto}")

tmcli pretrain "$general" --arch awd-lstm "${lm[@]}" --resume -o "$out/general"
tmcli pretrain "$data" --model "$out/general" "${lm[@]}" "${reading[@]}" -o "$out/adapted"
tmcli finetune "$data" --model "$out/adapted" "${reading[@]}" -o "$out/classifier" "$@"
