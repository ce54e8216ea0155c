#!/usr/bin/env bash
# ULMFiT: recipes/ulmfit.sh GENERAL_TEXT LABELLED_DATA DIR [options for the last step]
# LM_TIME is the time for each of the two language models. Repeat the command to go on.
set -euo pipefail
general=${1:?Give a corpus of general text} data=${2:?Give labelled data} out=${3:?Give a folder}
shift 3
lm=(--max-time "${LM_TIME:-10m}" --precision "${PRECISION:-auto}" --resume)

tmcli pretrain "$general" --arch awd-lstm "${lm[@]}" -o "$out/general"
tmcli pretrain "$data" --model "$out/general" "${lm[@]}" -o "$out/adapted"
tmcli finetune "$data" --model "$out/adapted" --resume -o "$out/classifier" "$@"
