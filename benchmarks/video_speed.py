"""`detect` at 640 px on a 1080p video, beside decoding alone and YOLO26n on OpenVINO. Run detect_speed.py first.

The video is synthetic: H.264 pans across photos of insulator-defects.
"""

import sys

import av
import cv2
from common import DATA, INSPECT, WORK, peer, race

FRAMES = 900
video, model = WORK / "1080p.mp4", WORK / "cable-640.model"
if not video.exists():
    with av.open(video, "w") as container:
        stream = container.add_stream("libx264", 30, width=1920, height=1080, options={"preset": "veryfast"})
        for path in sorted(DATA.glob("insulator-defects/images/*"))[: FRAMES // 150]:
            photo = cv2.resize(cv2.imread(path), (3000, 2000))
            for step in range(150):
                view = photo[5 * step : 5 * step + 1080, 7 * step : 7 * step + 1920]
                container.mux(stream.encode(av.VideoFrame.from_ndarray(view.copy(), "bgr24")))
        container.mux(stream.encode())

decode = f"import av; c = av.open('{video}'); c.streams.video[0].cctx.thread_type = 'AUTO'; all(c.decode(video=0))"
api = f"import inspectcli as i; i.write(i.detect(i.read('{video}'), '{model}'), 'found.json')"
commands = {
    "inspect detect": [INSPECT, "detect", video, "found.json", "--model", model],
    "  in a pipe": f"{INSPECT} detect {video} --model {model} | {INSPECT} convert - found.json",
    "  from Python": [sys.executable, "-c", api],
    "decoding alone": [sys.executable, "-c", decode],
    "YOLO26n, OpenVINO": peer("yolo_detect.py", "predict", "yolo1", 1, video),
}
for name, run in race(commands, int(sys.argv[1]) if sys.argv[1:] else 3).items():
    print(f"{name}: {FRAMES / run.seconds:.0f} frames a second")
