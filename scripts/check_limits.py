#!/usr/bin/env python3
"""Gives the built programs an input past each limit of docs/reference/limits.md, under a 1 GB cap
on their address space. Each must end within a second, with status 2 and a message that names the
file and the limit."""

import argparse
import os
import resource
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

CAP_BYTES = 10**9
MIB, GIB = 1 << 20, 1 << 30
FLOAT, INT64 = 1, 7


@dataclass
class Case:
    """An input file. If SIZE is given, a hole extends the content to it."""

    name: str
    content: bytes
    words: str  # that the message must hold
    size: int = 0


def varint(number: int) -> bytes:
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number: int, value: int | str | bytes) -> bytes:
    """A protobuf field. The numbers are those of onnx.proto."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def model(graph: bytes) -> bytes:
    return field(7, graph) + field(8, field(2, 17))


def node(kind: str, inputs: Sequence[str], output: str) -> bytes:
    return field(1, b"".join(field(1, name) for name in inputs) + field(2, output) + field(4, kind))


def weight(name: str, dims: Sequence[int], rest: bytes = b"", kind: int = FLOAT) -> bytes:
    sizes = b"".join(field(1, size) for size in dims)
    return field(5, sizes + field(2, kind) + field(8, name) + rest)


def external(name: str, elements: int) -> bytes:
    location = field(13, field(1, "location") + field(2, "weights.bin"))
    return weight(name, [elements], location + field(14, 1))


def graph_input(*dims: int) -> bytes:
    shape = b"".join(field(1, field(1, size)) for size in dims)
    return field(11, field(1, "x") + field(2, field(1, field(1, FLOAT) + field(2, shape))))


OUTPUT = field(12, field(1, "y"))
RELU = node("Relu", ["x"], "y") + OUTPUT


def filled(elements: int) -> bytes:
    shape = weight("shape", [1], field(7, elements), INT64)
    return shape + node("ConstantOfShape", ["shape"], "y") + OUTPUT


def model_cases() -> Iterator[Case]:
    graphs = types = b""
    for _ in range(2000):
        graphs = field(1, field(5, field(6, graphs)))
        types = field(4, field(1, types))
    yield Case("file.onnx", b"", "limit of 2147483647 bytes", 2 * GIB)
    for name, graph, words in [
        ("subgraphs", graphs, "deeper than the limit of 64"),
        ("types", field(11, field(2, types)), "deeper than the limit of 64"),
        ("nodes", field(1, b"") * 1_000_001, "limit of 1000000 nodes"),
        ("messages", field(13, b"") * 10_000_000, "limit of 10000000 messages"),
        ("name", node("Relu", ["x"], "y" * 65537), "limit of 65536 bytes"),
        ("weight-rank", weight("w", [1] * 9), "rank is above the limit of 8"),
        ("input-rank", graph_input(*[1] * 9) + RELU, "rank is above the limit of 8"),
        ("weight", weight("w", [GIB // 2 + 1]), "limit of 2 GiB"),
        ("input", graph_input(GIB // 2 + 1) + RELU, "limit of 2 GiB"),
        ("vast-input", graph_input(1 << 40, 1 << 40) + RELU, "limit of 2 GiB"),
        ("output", filled(1 << 40), "limit of 2 GiB"),
        ("external", external("w", GIB // 2 + 1), "limit of 2 GiB"),
        ("all-external", b"".join(external(f"w{i}", GIB // 4) for i in range(17)), "16 GiB"),
        ("claimed-weight", weight("w", [GIB // 2]), "holds 0 elements"),
        ("claimed-external", external("w", GIB // 2), "too short"),
    ]:
        yield Case(f"{name}.onnx", model(graph), words)


def npy(shape: str) -> bytes:
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape},), }}".ljust(117) + "\n"
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode()


def array_cases() -> Iterator[Case]:
    yield Case("data.npy", npy(str(GIB // 2 + 1)), "limit of 2 GiB", 128 + 2 * GIB + 4)
    yield Case("rank.npy", npy("1," * 8 + "1"), "8 dimensions, the limit", 132)
    yield Case("header.npy", b"\x93NUMPY\2\0\1\0\1\0", "limit of 64 KiB", 70000)
    yield Case("claimed.npy", npy(str(GIB // 2)), "needs 2147483648 bytes")


def list_cases() -> Iterator[Case]:
    header, row = b"op,dtype,m,k,n,count\n", b"matmul,fp32,1,1,1,1\n"
    yield Case("file.csv", header, "limit of 16777216 bytes", 16 * MIB + 1)
    yield Case("rows.csv", header + row * 100_001, "limit of 100000 rows")
    yield Case("columns.csv", b"x," * 251 + header + row, "limit of 256 columns")
    yield Case("cell.csv", header + b"x" * 65537 + row, "limit of 65536 bytes")
    yield Case("count.csv", header + b"matmul,fp32,1,1,1,1000001\n", "1000000")
    yield Case("extent.csv", header + b"matmul,fp32,67108865,1,1,1\n", "67108864")
    yield Case("elements.csv", header + b"matmul,fp32,65536,32768,1,1\n", "2147483647")
    yield Case("sum.csv", header + b"matmul,int8,1,65537,1,1\n", "65536")
    window = b"op,dtype,in_c,in_h,in_w,out_c,kh,kw\nconv2d,fp32,1,5000,1,1,4097,1\n"
    yield Case("window.csv", window, "4096")
    timed = b"op,dtype,m,k,n,time_us\n" + row * 5001
    yield Case("timings.csv", timed, "5000")


def frame(header: bytes, header_size: int = 0, payload_size: int = 0) -> bytes:
    return b"NPUT" + struct.pack("<IQ", header_size or len(header), payload_size) + header


def json_cases() -> Iterator[Case]:
    deep, many = b"[" * 65 + b"]" * 65, b"[" + b"0," * 5_000_000 + b"0]"
    yield Case("file.json", b"{}", "limit of 1048576 bytes", MIB + 1)
    yield Case("nesting.json", deep, "deeper than the limit of 64")
    yield Case("file.table", b"{}", "limit of 67108864 bytes", 64 * MIB + 1)
    yield Case("nesting.table", deep, "deeper than the limit of 64")
    yield Case("values.table", many, "limit of 5000000 JSON values")
    chip = (Path(__file__).parent.parent / "hw/descriptions/rk3588-a76.json").read_bytes()
    entries = b'{"format":1,"hardware":' + chip + b',"entries":[' + b"0," * 500_000 + b"0]}"
    yield Case("entries.table", entries, "limit of 500000 entries")
    yield Case("header.frame", frame(b"", 64 * MIB + 1), "at most 67108864")
    yield Case("payload.frame", frame(b"{}", 0, 4 * GIB + 1), "payload 4294967297 of at most")
    yield Case("nesting.frame", frame(deep), "deeper than the limit of 64")
    yield Case("values.frame", frame(many), "limit of 5000000 JSON values")


def arguments_for(name: str) -> list[str]:
    if name == "timings.csv":
        return ["calibrate", name, "--hw", "rk3588-a76", "--out", "fitted.json"]
    return {
        ".onnx": ["run", name],
        ".npy": ["run", "relu.onnx", "--input", f"x={name}"],
        ".csv": ["predict", name, "--hw", "rk3588-a76"],
        ".json": ["predict", "good.csv", "--hw", name],
        ".table": ["run", "relu.onnx", "--table", name],
        ".frame": ["run", "relu.onnx", "--device", f"cpu@exec:cat {name}"],
    }[Path(name).suffix]


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))


def write(name: str, content: bytes, size: int = 0) -> None:
    Path(name).write_bytes(content)
    os.truncate(name, size or len(content))


def check(program: Path, case: Case) -> bool:
    write(case.name, case.content, case.size)
    start = time.monotonic()
    done = subprocess.run(
        [program, *arguments_for(case.name)],
        capture_output=True,
        text=True,
        preexec_fn=cap_memory,
        check=False,
        timeout=60,
    )
    seconds = time.monotonic() - start
    lines = done.stderr.splitlines() or [""]
    message = next((line for line in lines if case.words in line), lines[-1])
    good = done.returncode == 2 and seconds < 1 and case.name in message and case.words in message
    verdict = "ok" if good else f"FAILED {case.name}, status {done.returncode}:"
    print(f"{seconds:5.2f} s  {verdict}  {message[:200]}", flush=True)
    return good


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parent.parent / "build"
    parser.add_argument("--build", type=Path, default=default, help="a build without sanitizers")
    program = parser.parse_args().build.resolve() / "nputune"
    cases = [*model_cases(), *array_cases(), *list_cases(), *json_cases()]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["XDG_CACHE_HOME"] = folder
        write("relu.onnx", model(graph_input(1) + RELU))
        write("good.csv", b"op,dtype,m,k,n\nmatmul,fp32,8,8,8\n")
        write("weights.bin", b"", GIB)
        # The first run on a machine probes its CPU, which is no part of a refusal.
        subprocess.run([program, "predict", "good.csv"], capture_output=True, check=True)
        passed = sum(check(program, case) for case in cases)
    print(f"{passed} of {len(cases)} inputs were refused as they should be")
    sys.exit(passed < len(cases))


if __name__ == "__main__":
    main()
