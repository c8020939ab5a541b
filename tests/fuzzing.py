"""Seeded damage to files, and a watch on what reading them does."""

import json
import logging
import random
import re
import signal
import traceback
from contextlib import contextmanager
from logging.handlers import BufferingHandler

from helpers import THOROUGH

from inspectcli import InputError

NUMBERS = [0, -1, 1, 2, 7, 255, 0.5, -0.5, 1e-300, 1e9, -1e9, 1e308, 2**31, 2**63, 10**30]
VALUES = [None, True, "", "x", "nan", "1e999", "\0", "../..", "é" * 300, [], [[]], [None], [1], ["x"], {}, {"x": 1}]
WORDS = [
    b"",
    b"nan",
    b"inf",
    b"-1",
    b"0",
    b"1e999",
    b"1e9",
    b"99999999999999999999",
    b"0,5",
    b"x",
    b"\0",
    b"\xff",
    b'"',
]
SECONDS = 10


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def in_json(rng, data):
    """One value is changed, dropped or doubled. Each line of a stream is a document."""
    documents = [json.loads(text) for text in (data.splitlines() if data.startswith(b'{"type"') else [data])]
    holder, key = rng.choice([place for document in documents for place in _places(document)])
    old, dice = holder[key], rng.random()
    if dice < 0.15:
        del holder[key]
    elif dice < 0.25 and isinstance(old, list):
        old.append(old[-1] if old else 0)
    elif dice < 0.5 and isinstance(old, str):
        holder[key] = in_bytes(rng, old.encode())[0].decode(errors="replace")
    else:
        holder[key] = rng.choice(NUMBERS if isinstance(old, int | float) and dice < 0.8 else VALUES + NUMBERS)
    text = "".join(json.dumps(document, separators=(",", ":")) + "\n" for document in documents)
    return text.encode(), f"{key}: {old!r:.40} -> {'dropped' if dice < 0.15 else repr(holder[key]):.40}"


def in_words(rng, data):
    word = rng.choice(list(re.finditer(rb"[\w.]+", data)))
    new = rng.choice(WORDS)
    return data[: word.start()] + new + data[word.end() :], f"{word[0][:20]} at {word.start()} -> {new}"


def in_bytes(rng, data):
    at, length = rng.randrange(len(data) or 1), rng.choice([1, 1, 2, 4, 16])
    changes = {
        "cut": b"",
        "dropped": data[at + length :],
        "doubled": data[at : at + length] + data[at:],
        "zeroed": bytes(length) + data[at + length :],
        "filled": b"\xff" * length + data[at + length :],
        "garbled": rng.randbytes(length) + data[at + length :],
        "flipped": bytes(byte ^ 1 << rng.randrange(8) for byte in data[at : at + 1]) + data[at + 1 :],
    }
    kind = rng.choice(list(changes))
    return data[:at] + changes[kind], f"{length} {kind} at {at}"


@contextmanager
def _watched():
    """Yields the warnings so far, and ends work that takes too long."""

    def hang(*_):
        raise SystemExit("it hangs")

    warnings, earlier = BufferingHandler(10**6), signal.signal(signal.SIGPROF, hang)
    warnings.setLevel(logging.WARNING)
    logging.getLogger("inspectcli").addHandler(warnings)
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        yield warnings.buffer
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)
        logging.getLogger("inspectcli").removeHandler(warnings)


def fuzz(path, use, rounds, ways, *, may_lose=lambda change: False):
    """Damage the file again and again, and call `use`, which returns False if a picture with defects came out clean.

    That must not happen without a warning, unless the change `may_lose` them, and only an InputError may be raised.
    """
    whole, faults = path.read_bytes(), {}
    assert use() is not False
    for number in range(rounds * (THOROUGH or 1)):
        rng = random.Random(f"{path.name} {number}")
        data, change = rng.choice(ways)(rng, whole)
        path.write_bytes(data)
        try:
            with _watched() as warnings:
                if use() is False and not warnings and not may_lose(change):
                    faults.setdefault(f"silently clean after {change.split()[0]}", (number, change))
        except InputError:
            continue
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # A panic in native code is no Exception.
            ours = [frame for frame in traceback.extract_tb(error.__traceback__) if "/inspectcli/" in frame.filename]
            place = f"{ours[-1].filename.partition('/inspectcli/')[2]}:{ours[-1].lineno}" if ours else "the test"
            faults.setdefault(f"{place} {type(error).__name__}", (number, change, f"{error!s:.80}"))
    path.write_bytes(whole)
    assert not faults, "\n".join(f"{fault} {case}" for fault, case in faults.items())
