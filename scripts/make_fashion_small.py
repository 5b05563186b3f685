#!/usr/bin/env python3
"""Writes the built-in data set: make_fashion_small.py FASHION_MNIST_DIR OUT_DIR.

It keeps the first images of each split, cropped to the central 24x24 and averaged down to 8x8.
"""

import gzip
import struct
import sys
from pathlib import Path

COUNTS = {"train": 8192, "t10k": 4096}
SOURCE_SIDE, MARGIN, BLOCK, SIDE = 28, 2, 3, 8


def shrink(image: bytes) -> bytes:
    def mean(top: int, left: int) -> int:
        starts = [(MARGIN + top + row) * SOURCE_SIDE + MARGIN + left for row in range(BLOCK)]
        return round(sum(sum(image[start : start + BLOCK]) for start in starts) / BLOCK**2)

    return bytes(mean(row * BLOCK, column * BLOCK) for row in range(SIDE) for column in range(SIDE))


def main(source: Path, out: Path) -> None:
    size = SOURCE_SIDE**2
    for split, count in COUNTS.items():
        images_name, labels_name = f"{split}-images-idx3-ubyte.gz", f"{split}-labels-idx1-ubyte.gz"
        images = gzip.decompress((source / images_name).read_bytes())[16:]
        labels = gzip.decompress((source / labels_name).read_bytes())[8:]
        small = b"".join(shrink(images[index * size : (index + 1) * size]) for index in range(count))
        contents = {
            images_name: struct.pack(">4I", 0x803, count, SIDE, SIDE) + small,
            labels_name: struct.pack(">2I", 0x801, count) + labels[:count],
        }
        for name, content in contents.items():
            (out / name).write_bytes(gzip.compress(content, mtime=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
