#!/usr/bin/env bash
# Zheng and Song's crane steel method, on synthetic steel: samples/crane-steel.sh [FOLDER] [EPOCHS]
# Their teacher is AlexNet. So that nothing is downloaded, ours is trained here, unless TEACHER names one.
set -euo pipefail
folder=${1:-crane-steel}
python "$(dirname "$0")/steel.py" "$folder"
cd "$folder"

[[ -n ${TEACHER:-} ]] || inspect train classify train/ teacher.model --val val/ --size 96 --epochs 5
inspect train classify train/ steel.model --val val/ --background sound --epochs "${2:-30}" \
  --arch shallow-cnn --preset crane-steel --teacher "${TEACHER:-teacher.model}" --beta 0.2
inspect classify val/ --model steel.model | inspect evaluate --truth val/ --min accuracy=0.8
inspect classify frames/ found.json --model steel.model --scan
inspect draw found.json drawn/
echo "The findings are in $folder/found.json, and drawn on the frames in $folder/drawn/." >&2
