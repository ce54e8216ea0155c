#!/usr/bin/env bash
# Train a ULMFiT classifier: pretrain a language model, adapt it to your text, and fine-tune it.
#
# Usage: recipes/ulmfit.sh GENERAL_TEXT LABELLED_DATA DIR [options for fine-tuning]
#
# LM_TIME is the training time for each of the two language models, and PRECISION their --precision.
# Put options that say how the data is read or split in DATA_OPTIONS, so that the language model
# never reads a test text. If the script is interrupted, repeat it to continue.
set -euo pipefail
general=${1:?Give a corpus of general text}
data=${2:?Give labelled data}
out=${3:?Give an output folder}
shift 3
read -ra data_options <<<"--resume ${DATA_OPTIONS:-}"
lm_options=(--max-time "${LM_TIME:-10m}" --precision "${PRECISION:-auto}")

tmcli pretrain "$general" --arch awd-lstm "${lm_options[@]}" --resume -o "$out/general"
tmcli pretrain "$data" --model "$out/general" "${lm_options[@]}" "${data_options[@]}" -o "$out/adapted"
tmcli finetune "$data" --model "$out/adapted" "${data_options[@]}" -o "$out/classifier" "$@"
