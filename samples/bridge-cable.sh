#!/usr/bin/env bash
# The bridge-cable method on synthetic ropes: split first, augment the training part, then YOLOv4 with SE.
# Usage: samples/bridge-cable.sh FOLDER. The paper's network needs a GPU: WIDTH=1 SIZE=800 MINUTES=600.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?name a folder to work in}"
cd "$1"

python "$here/ropes.py" .
inspect split train.json parts/
inspect augment parts/train.json augmented/ --copies 3
inspect anchors augmented/ -k 9 --size "${SIZE:-192}" >anchors.json
inspect train detect augmented/ cable.model --val parts/val.json --preset bridge-cable --anchors anchors.json \
  --width "${WIDTH:-0.125}" --size "${SIZE:-192}" --minutes "${MINUTES:-5}"
inspect detect val.json --model cable.model --min-score 0.001 | inspect evaluate --truth val.json
inspect detect photos/ --model cable.model | inspect report - report/
