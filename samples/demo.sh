#!/usr/bin/env bash
# The main job from end to end, on synthetic ropes: samples/demo.sh [FOLDER] [MINUTES]
set -euo pipefail
folder=${1:-demo}
python "$(dirname "$0")/ropes.py" "$folder"
cd "$folder"

inspect train detect train.json rope.model --val val.json --minutes "${2:-1.5}"
inspect detect val.json --model rope.model --min-score 0.001 | inspect evaluate --truth val.json --min ap50=0.6
inspect detect photos/ found.json --model rope.model
inspect draw found.json drawn/
echo "The findings are in $folder/found.json, and drawn on the pictures in $folder/drawn/." >&2
