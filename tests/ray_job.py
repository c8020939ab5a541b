"""Jobs on a local Ray instance, run by test_ray.py in a network namespace that has only loopback."""

import fcntl
import json
import os
import signal
import socket
import struct
from pathlib import Path
from unittest.mock import patch

from scaling import MODELS, STAGES, write

import inspectcli
from inspectcli.cli.app import app
from inspectcli.runtime import ray_cluster
from inspectcli.stages import on_ray

SET_FLAGS, UP, LISTENING = 0x8914, 1, "0A"


def dying(stream):
    """`detect`, in a worker that is killed once, after it has sent some of its part's results."""
    made = STAGES["detect"](stream)
    on_ray.MOST_BYTES = 0

    def records():
        for record in made.records():
            if record.frame == 290 and not os.path.exists(marker):
                Path(marker).write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)
            yield record
        on_ray.MOST_BYTES = usual

    return made.then(records())


def network():
    """What was aimed beyond loopback, which has no route here, and the addresses that anything listens on."""
    names, counts = (line.split() for line in Path("/proc/net/snmp").read_text().splitlines()[:2])
    sixes = dict(line.split() for line in Path("/proc/net/snmp6").read_text().splitlines())
    sockets = [line.split() for name in ("tcp", "tcp6") for line in Path("/proc/net", name).read_text().splitlines()]
    return {
        "unrouted": int(counts[names.index("OutNoRoutes")]) + int(sixes["Ip6OutNoRoutes"]),
        "listening": sorted({row[1].partition(":")[0] for row in sockets if row[3] == LISTENING}),
    }


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    with socket.socket() as control:
        fcntl.ioctl(control, SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
    marker, usual = os.path.abspath("killed"), on_ray.MOST_BYTES
    facts = {}
    with patch.object(ray_cluster.connected("local").data.DataContext.get_current(), "target_max_block_size", 4000):
        write(inspectcli.on_ray(dying, inspectcli.read("a.mp4")), "ray/video.jsonl")
    lit = inspectcli.augment(inspectcli.read("photos"))
    write(inspectcli.on_ray(STAGES["deblur"], lit), "ray/pixels")
    try:
        inspectcli.on_ray(lambda stream: STAGES["classify"](stream, background="none"), inspectcli.read("photos"))
    except inspectcli.InputError as error:
        facts["error"] = str(error)
    line = f"detect photos ray/photos.json --model {MODELS}/detect.model --precision fp32 --ray local"
    facts["code"] = app(line.split(), standalone_mode=False)
    Path("facts.json").write_text(json.dumps(facts | network()))
