#!/usr/bin/env bash
# Holds a detector to a floor and to the last release: gate.sh MODEL TRUTH BASELINE [MORE OPTIONS FOR evaluate...]
# Exits 0 if it passes, 1 if it is worse, and 2 if it could not be scored. The evidence goes to results/.
set -euo pipefail
model=${1:?name a model} truth=${2:?name the labelled set} baseline=${3:?name the figures of the last release}
mkdir -p results

# fp32 gives the same figures on every runner; the faster precisions depend on its processor.
inspect detect "$truth" --model "$model" --min-score 0.001 --precision fp32 |
  inspect evaluate --truth "$truth" --baseline "$baseline" --tolerance 0.01 --min recall=0.8 \
    --junit results/junit.xml --mistakes results/mistakes.csv --json "${@:4}" >results/figures.json
