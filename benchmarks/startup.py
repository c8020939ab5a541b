"""`inspect --help` beside `import torch`."""

import sys

from common import INSPECT, race

race({"inspect --help": [INSPECT, "--help"], "import torch": [sys.executable, "-c", "import torch"]}, rounds=9)
