#!/usr/bin/env bash
# The wire-rope paper from end to end, on synthetic ropes: samples/wire-rope.sh [FOLDER] [MINUTES] [WIDTH]
# Each of the two trainings takes MINUTES. WIDTH 1 gives the networks at their full size, which wants a GPU.
set -euo pipefail
folder=${1:-wire-rope} minutes=${2:-2} width=${3:-0.25}
python "$(dirname "$0")/ropes.py" "$folder"
python "$(dirname "$0")/rope_video.py" "$folder/rope.mp4" --defects 6 --exposure 0.5
cd "$folder"

# The GAN learns from sharp pictures, which it blurs itself.
inspect train deblur train.json deblur.model --val val.json --preset wire-rope --minutes "$minutes" --width "$width"

# Perspective warps, and random crops that hold a defect whole.
inspect augment train.json more.json --copies 2 --size 416x320 --rotate 0
inspect anchors more.json -k 6 > anchors.json
inspect train detect more.json rope.model --val val.json --arch yolov3-tiny-se --preset wire-rope \
  --anchors anchors.json --minutes "$minutes" --width "$width"
inspect detect val.json --model rope.model --min-score 0.001 | inspect evaluate --truth val.json

# After minutes on a CPU the GAN does little. Without --model, deblur restores these frames far better.
inspect deblur rope.mp4 --model deblur.model | inspect detect --model rope.model | inspect track --speed 0.5 |
  inspect report - report/
echo "The defects are listed in $folder/report/index.html." >&2
