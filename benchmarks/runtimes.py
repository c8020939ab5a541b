"""The default network on one core under each CPU runtime: MODEL. Needs onnxruntime beside inspect."""

import os
import sys
import timeit

import numpy as np

import inspectcli
from inspectcli.io.model_file import GRAPH
from inspectcli.runtime.cpu_engine import CpuEngine

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime

model = inspectcli.load_model(sys.argv[1])
settings = onnxruntime.SessionOptions()
settings.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(model.parts[GRAPH], settings)
engines = {"onnxruntime fp32": lambda pictures: session.run(None, {"pictures": pictures})}
engines |= {f"OpenVINO {precision}": CpuEngine(model, precision, 1) for precision in model.manifest.precisions[::-1]}
pictures = np.random.default_rng(0).integers(0, 256, (1, 640, 640, 3), np.uint8)
for name, engine in engines.items():
    print(f"{name:18} {min(timeit.repeat(lambda run=engine: run(pictures), number=20, repeat=5)) * 50:5.1f} ms")
