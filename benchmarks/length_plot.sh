#!/usr/bin/env bash
# BLEU by source length, Cho against Bahdanau, on Multi30k's three test sets pooled.
# Usage, after the multi30k experiment: benchmarks/length_plot.sh DATA [RUNS]
set -euo pipefail
tok="$1/multi30k/data/task1/tok" runs="${2:-runs/multi30k}" deixis="$(dirname "$0")/../.venv/bin/deixis"
for language in en de; do
  cat "$tok"/test_{2016_flickr,2017_flickr,2017_mscoco}.lc.norm.tok.$language > "$runs/pooled.$language"
done
for system in cho bahdanau; do
  "$deixis" translate -m "$runs/$system/en-de/seed1" -i "$runs/pooled.en" -o "$runs/pooled.$system" --overwrite
done
"$deixis" compare "Cho=$runs/pooled.cho" "Bahdanau=$runs/pooled.bahdanau" -r "$runs/pooled.de" --to de \
  --tokenize none --metrics bleu --examples 0 --source "$runs/pooled.en" --lengths 10,13,16,20 \
  --plot "$runs/bleu-by-length.png" --overwrite
