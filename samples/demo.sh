#!/usr/bin/env bash
# The main job from end to end, on synthetic ropes: samples/demo.sh [FOLDER] [MINUTES]
set -euo pipefail
folder=${1:-demo}
samples=$(dirname "$0")
python "$samples/ropes.py" "$folder"
python "$samples/rope_video.py" "$folder/rope.mp4"
cd "$folder"

inspect train detect train.json rope.model --val val.json --minutes "${2:-1.5}"
inspect detect val.json --model rope.model --min-score 0.001 | inspect evaluate --truth val.json --min ap50=0.6
inspect detect photos/ found.json --model rope.model
inspect draw found.json drawn/
inspect detect rope.mp4 --model rope.model | inspect track --speed 0.05 |
  inspect report - report/ --mm-per-px 0.17 --title "Hoist rope (synthetic)"
echo "The photos' findings are drawn in $folder/drawn/. For the video's, open $folder/report/index.html." >&2
