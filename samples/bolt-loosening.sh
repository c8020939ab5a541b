#!/usr/bin/env bash
# Two-step location and comparison with three earlier visits, on synthetic bogies:
#   samples/bolt-loosening.sh [FOLDER] [MINUTES FOR EACH DETECTOR] [MORE TRAINING OPTIONS...]
# The paper's YOLOv4 is narrowed to suit a CPU. With a GPU, add `--width 1`.
set -euo pipefail
folder=${1:-bolt-loosening} minutes=${2:-3}
options=("${@:3}")
((${#options[@]})) || options=(--width 0.125)
python "$(dirname "$0")/bolts.py" "$folder"
cd "$folder"

inspect train detect regions.json regions.model --arch yolov4-se --preset bolt --size 160 --minutes "$minutes" "${options[@]}"
inspect train detect bolts.json bolts.model --arch yolov4-se --preset bolt --size 192 --minutes "$minutes" "${options[@]}"

locate() {
  inspect detect "$1" --model regions.model | inspect crop --mode objects | inspect detect --model bolts.model |
    inspect merge - "${2:--}"
}
for visit in 1 2 3; do locate "visit$visit/" "found$visit.json"; done
locate visit4/ | inspect pair - judged.json --history found1.json --history found2.json --history found3.json

inspect evaluate judged.json --truth truth.json
inspect draw judged.json drawn/
echo "The verdicts are in $folder/judged.json, and drawn with before and after in $folder/drawn/." >&2
