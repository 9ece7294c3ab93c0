"""Turns YOLOv5's output into detections, and scores detections by mean average precision."""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from quantise import Letterbox

LEAST_SCORE = 0.001
MOST_CANDIDATES = 30_000
MOST_DETECTIONS = 300
SUPPRESSION_IOU = 0.6
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)

# Rows of left, top, right and bottom in a photo's pixels, then the class, then a detection's score.
Boxes = NDArray[np.float64]
CLASS, SCORE = 4, 5


def corners(centred: Boxes) -> Boxes:
    centres, halves = centred[:, :2], centred[:, 2:4] / 2
    return np.hstack([centres - halves, centres + halves])


def overlaps(box: Boxes, others: Boxes) -> NDArray[np.float64]:
    """The intersection over union of one box with each of the others."""
    sides = np.minimum(box[2:4], others[:, 2:4]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(axis=1)
    union = (box[2:4] - box[:2]).prod() + (others[:, 2:4] - others[:, :2]).prod(axis=1) - shared
    ratios: NDArray[np.float64] = shared / np.maximum(union, 1e-12)
    return ratios


def suppress(candidates: Boxes) -> Boxes:
    """Non-maximum suppression within each class, of candidates in order of falling score."""
    alive = np.ones(len(candidates), bool)
    classes = candidates[:, CLASS].copy()
    kept: list[int] = []
    while len(kept) < MOST_DETECTIONS and alive.any():
        best = int(alive.argmax())
        kept.append(best)
        alive[best] = False
        rivals = np.flatnonzero(alive & (classes == classes[best]))
        alive[rivals] = overlaps(candidates[best], candidates[rivals]) <= SUPPRESSION_IOU
    return candidates[kept]


def detect(output: NDArray[np.float32], photo: Letterbox) -> Boxes:
    """A photo's detections by falling score, from rows of box, objectness and class scores."""
    rows = output[0][output[0, :, 4] > LEAST_SCORE]
    scores = rows[:, 5:] * rows[:, 4:5]
    row, category = np.nonzero(scores > LEAST_SCORE)
    order = np.argsort(-scores[row, category], kind="stable")[:MOST_CANDIDATES]
    row, category = row[order], category[order]
    boxes = corners(rows[row, :4].astype(np.float64))
    found = suppress(np.column_stack([boxes, category, scores[row, category]]))
    in_photo = (found[:, :4] - [photo.left, photo.top] * 2) / photo.scale
    found[:, :4] = in_photo.clip(0, [photo.width, photo.height] * 2)
    return found


def read_labels(path: Path, photo: Letterbox) -> Boxes:
    """Reads lines of `class cx cy w h`, relative to the photo. No file means no objects."""
    lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines() if path.exists() else []
    rows = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            category, x, y, width, height = map(float, line.split())
        except ValueError:
            print(f"{path}:{number}: expected 'class cx cy w h'", file=sys.stderr)
            sys.exit(2)
        rows.append([x, y, width, height, category])
    table = np.array(rows).reshape(-1, 5)
    return np.column_stack([corners(table) * ([photo.width, photo.height] * 2), table[:, CLASS]])


def match(detections: Boxes, labels: Boxes) -> NDArray[np.bool_]:
    """Whether each detection, at each threshold, takes a label that no better one has taken."""
    hits = np.zeros((len(detections), len(IOU_THRESHOLDS)), bool)
    free = np.ones((len(IOU_THRESHOLDS), len(labels)), bool)
    for index in np.flatnonzero(np.isin(detections[:, CLASS], labels[:, CLASS])):
        detection = detections[index]
        offers = overlaps(detection, labels) * (labels[:, CLASS] == detection[CLASS]) * free
        hits[index] = offers.max(axis=1) >= IOU_THRESHOLDS
        free[hits[index], offers.argmax(axis=1)[hits[index]]] = False
    return hits


def average_precision(hits: NDArray[np.bool_], label_count: int) -> float:
    """The mean of the precision envelope at the recall points, for hits by falling score."""
    found = np.cumsum(hits)
    precision = found / np.arange(1, len(hits) + 1)
    envelope = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(envelope[np.searchsorted(found / label_count, RECALL_POINTS)].mean())


def mean_average_precision(
    detections: Sequence[Boxes], labels: Sequence[Boxes]
) -> tuple[float, float]:
    """mAP@0.5 and mAP@0.5:0.95 over the classes that have labels. Each item is one photo's."""
    hits = np.vstack([match(*pair) for pair in zip(detections, labels, strict=True)])
    found = np.vstack(detections)
    order = np.argsort(-found[:, SCORE], kind="stable")
    hits, found = hits[order], found[order]
    classes, counts = np.unique(np.vstack(labels)[:, CLASS], return_counts=True)
    precisions = np.array(
        [
            [average_precision(column, count) for column in hits[found[:, CLASS] == category].T]
            for category, count in zip(classes, counts, strict=True)
        ]
    )
    return float(precisions[:, 0].mean()), float(precisions.mean())
