#!/usr/bin/env python3
"""Quantises an ONNX model to int8 with ONNX Runtime's quantiser, and makes its samples from photos.

    quantise.py samples PHOTOS SAMPLES --size 640
    quantise.py model FLOAT.onnx INT8.onnx --inputs SAMPLES --per-channel --float-tail

The result is in QDQ form, with symmetric int8 weights and asymmetric int8 activations whose ranges
are the least and greatest values over the samples. See docs/int8.md.
"""

import argparse
import fnmatch
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

PHOTO_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".webp"}
CANVAS_GREY = 114
PER_CHANNEL_OPSET = 13  # the first whose DequantizeLinear has an axis
WEIGHTED_OPERATORS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}

Feed = dict[str, NDArray[Any]]


class BadInput(Exception):
    """A file or an argument that cannot be used. The message names it."""


@dataclass(frozen=True)
class Letterbox:
    """A photo as a network's input, and where the photo lies in it."""

    tensor: NDArray[np.float32]
    width: int
    height: int
    scale: float
    left: int
    top: int


def photos_in(folder: Path) -> list[Path]:
    photos = sorted(path for path in folder.iterdir() if path.suffix.lower() in PHOTO_SUFFIXES)
    if not photos:
        raise BadInput(f"{folder}: no photos ({', '.join(sorted(PHOTO_SUFFIXES))})")
    return photos


def letterbox(photo: Path, size: int) -> Letterbox:
    """Scales the long side to size and centres it on a grey square: RGB in 0..1, as NCHW."""
    pixels = cv2.imread(str(photo))
    if pixels is None:
        raise BadInput(f"{photo}: not a readable image")
    height, width = pixels.shape[:2]
    scale = size / max(height, width)
    rows, columns = max(1, round(height * scale)), max(1, round(width * scale))
    top, left = (size - rows) // 2, (size - columns) // 2
    canvas = np.full((size, size, 3), CANVAS_GREY, np.uint8)
    canvas[top : top + rows, left : left + columns] = cv2.resize(pixels, (columns, rows))
    planes = np.ascontiguousarray(canvas[None, :, :, ::-1].transpose(0, 3, 1, 2))
    return Letterbox(planes.astype(np.float32) / np.float32(255), width, height, scale, left, top)


def write_samples(photos: Path, samples: Path, size: int) -> None:
    """Writes one .npy file for each photo, under the photo's name."""
    sources: dict[Path, Path] = {}
    for photo in photos_in(photos):
        sample = samples / f"{photo.stem}.npy"
        if sources.setdefault(sample, photo) != photo:
            raise BadInput(f"{photo} and {sources[sample]} would both become {sample}")
    samples.mkdir(parents=True, exist_ok=True)
    for sample, photo in sources.items():
        np.save(sample, letterbox(photo, size).tensor)


def read_input(path: Path, declared: onnx.ValueInfoProto) -> NDArray[Any]:
    """Reads an array, and checks it against the input that the model declares."""
    try:
        array: NDArray[Any] = np.load(path)
    except (ValueError, EOFError) as error:
        raise BadInput(f"{path}: not a .npy file of numbers") from error
    tensor = declared.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    shape = [axis.dim_value if axis.dim_value > 0 else "?" for axis in tensor.shape.dim]
    fits = not tensor.HasField("shape") or (
        len(shape) == array.ndim
        and all(wanted in ("?", size) for wanted, size in zip(shape, array.shape, strict=True))
    )
    if array.dtype != dtype or not fits:
        raise BadInput(
            f"{path}: is {array.dtype} {list(array.shape)}, "
            f"but input '{declared.name}' is {dtype} {shape}"
        )
    return array


class Samples:
    """Feeds the calibrator. A sample is a .npy file, or a folder with INPUT.npy for each input."""

    def __init__(self, folder: Path, model: onnx.ModelProto) -> None:
        weights = {weight.name for weight in model.graph.initializer}
        self.inputs = [each for each in model.graph.input if each.name not in weights]
        paths = sorted(
            path
            for path in folder.iterdir()
            if not path.name.startswith(".")
            and (path.is_dir() or (path.suffix == ".npy" and len(self.inputs) == 1))
        )
        if not paths:
            raise BadInput(f"{folder}: no samples. {self.__doc__}")
        self.feeds: Iterator[Feed] = map(self.read, paths)

    def read(self, path: Path) -> Feed:
        return {
            each.name: read_input(path / f"{each.name}.npy" if path.is_dir() else path, each)
            for each in self.inputs
        }

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def tail_nodes(graph: onnx.GraphProto) -> list[str]:
    """Names the nodes that lead to no convolution or matrix product: a detector's decode."""
    needed: set[str] = set()
    tail = []
    for node in reversed(graph.node):
        if node.op_type in WEIGHTED_OPERATORS or needed.intersection(node.output):
            needed.update(node.input)
        else:
            tail.append(node.name)
    return tail


def matching_nodes(graph: onnx.GraphProto, patterns: Sequence[str]) -> list[str]:
    names = []
    for pattern in patterns:
        matches = [
            node.name
            for node in graph.node
            if node.name == pattern or fnmatch.fnmatchcase(node.name, pattern)
        ]
        if not matches:
            raise BadInput(f"--float {pattern}: no node has such a name")
        names += matches
    return names


def load_model(path: Path, per_channel: bool) -> onnx.ModelProto:
    """Reads a model, names its nameless nodes, and raises its opset if per-channel needs that."""
    try:
        onnx.checker.check_model(str(path))
    except (onnx.checker.ValidationError, RuntimeError) as error:
        raise BadInput(f"{path}: {error}") from error
    model = onnx.load(path)
    opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    if per_channel and opset < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    for node in model.graph.node:
        node.name = node.name or node.output[0]
    return model


def quantise(
    source: Path,
    target: Path,
    samples: Path,
    *,
    per_channel: bool = False,
    float_tail: bool = False,
    float_nodes: Sequence[str] = (),
) -> None:
    model = load_model(source, per_channel)
    excluded = matching_nodes(model.graph, float_nodes)
    if float_tail:
        excluded += tail_nodes(model.graph)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent) as scratch:
        prepared, result = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        onnx.save(model, prepared)
        quantization.quantize_static(
            prepared,
            result,
            Samples(samples, model),
            quant_format=quantization.QuantFormat.QDQ,
            activation_type=quantization.QuantType.QInt8,
            weight_type=quantization.QuantType.QInt8,
            per_channel=per_channel,
            nodes_to_exclude=excluded,
        )
        result.replace(target)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    samples = commands.add_parser("samples", help="letterbox photos into .npy files, as YOLO does")
    samples.add_argument("photos", type=Path)
    samples.add_argument("samples", type=Path)
    samples.add_argument("--size", type=int, default=640, help="the square's side (default 640)")
    model = commands.add_parser("model", help="quantise a model")
    model.add_argument("source", type=Path)
    model.add_argument("target", type=Path)
    model.add_argument("--inputs", type=Path, required=True, help="a folder of .npy samples")
    model.add_argument("--per-channel", action="store_true", help="a scale for each filter")
    model.add_argument(
        "--float-tail",
        action="store_true",
        help="leave in float whatever follows the last convolutions or matrix products",
    )
    model.add_argument(
        "--float",
        action="append",
        default=[],
        metavar="NODE",
        help="leave in float the nodes of this name, in which * matches anything; may be repeated",
    )
    arguments = parser.parse_args()
    if arguments.command == "samples" and not 1 <= arguments.size <= 8192:
        parser.error("--size must be from 1 to 8192")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    try:
        if arguments.command == "samples":
            write_samples(arguments.photos, arguments.samples, arguments.size)
        else:
            quantise(
                arguments.source,
                arguments.target,
                arguments.inputs,
                per_channel=arguments.per_channel,
                float_tail=arguments.float_tail,
                float_nodes=arguments.float,
            )
    except (BadInput, OSError) as error:
        print(f"quantise.py: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
