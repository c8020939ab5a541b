"""Gates as a JUnit file, which CI servers show as tests."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from inspectcli.core.errors import InputError
from inspectcli.io.files import publish, read_bytes

NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
SUITE = "inspect evaluate"


def write(path: Path, gates: Mapping[str, str | None], figures: Mapping[str, object], error: str | None) -> None:
    """A test for each gate, which maps to why it failed, and one that every picture was scored."""
    if path.is_file() and (old := read_bytes(path)) and b"<testsuite" not in old:
        raise InputError(f"{path}: is not a JUnit file and would be overwritten; write somewhere else")
    failures = sum(failure is not None for failure in gates.values())
    counts = {"tests": str(len(gates) + 1), "failures": str(failures), "errors": str(int(error is not None))}
    root = Element("testsuites", counts)
    suite = SubElement(root, "testsuite", counts, name=SUITE)
    properties = SubElement(suite, "properties")
    for name, value in figures.items():
        SubElement(properties, "property", name=name, value="null" if value is None else str(value))
    cases = [("every picture is scored", "error", error), *((name, "failure", why) for name, why in gates.items())]
    for name, kind, message in cases:
        case = SubElement(suite, "testcase", name=name, classname=SUITE)
        if message is not None:
            SubElement(case, kind, message=message).text = message
    indent(root)
    publish(path, NOT_XML.sub("\ufffd", tostring(root, "unicode", xml_declaration=True)).encode() + b"\n")
