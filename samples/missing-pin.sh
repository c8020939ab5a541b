#!/usr/bin/env bash
# The missing-pin method from end to end, on synthetic fittings: samples/missing-pin.sh [FOLDER] [MINUTES] [OPTION...]
# MINUTES is for each of the two models. Further options go to `train`. The paper's network and schedule are
# `--preset missing-pin`, which needs pretrained Xception weights (`--backbone`) and hours on a GPU.
set -euo pipefail
folder=${1:-missing-pin}
training=(--val val/ --minutes "${2:-0.75}" "${@:3}")
python "$(dirname "$0")/fittings.py" "$folder"
cd "$folder"

# One model for the screws and one for the parts, each from lit tiles that hold one of its objects whole.
inspect enhance train/ | inspect crop --mode grid --size 513 --whole --around missing-pin |
  inspect train segment - screws.model --classes missing-pin "${training[@]}"
inspect enhance train/ | inspect crop --mode grid --size 1026 --whole --around clamp --around plate |
  inspect train segment - parts.model --classes clamp,plate "${training[@]}"

inspect enhance flight/images/ | inspect segment - regions.json --model screws.model --model parts.model
inspect topo-filter regions.json found.json --target missing-pin --context clamp,plate --rejected rejected.json

echo "Before the filter, ordinary screws are false alarms:" >&2
inspect evaluate regions.json --truth flight/
echo "After it:" >&2
inspect evaluate found.json --truth flight/ --min recall=0.8 --min precision=0.8
inspect draw found.json drawn/
echo "The findings are in $folder/found.json, and drawn on the pictures in $folder/drawn/." >&2
