#!/usr/bin/env python3
"""Writes the files that the readers' tests open, with NumPy, Pillow, PyTorch and safetensors themselves."""

import argparse
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from PIL import Image

ROOT = Path(__file__).parent.parent
TYPES = ["|b1", "|i1", "|u1", *(order + kind for order in "<>" for kind in "i2 i4 i8 u2 u4 u8 f2 f4 f8".split())]


def arrays(out: Path) -> None:
    # The tests pair these arrays up in archives of their own, since one file for each type would be many.
    signed = np.arange(6).reshape(2, 3) - 2
    np.savez(out / "types.npz", **{kind: (signed + 2 * ("u" in kind)).astype(kind) for kind in TYPES})
    np.savez(
        out / "no_numbers.npz",
        objects=np.array([[1], [2, 3]], dtype=object),
        text=np.array(["cat", "dog"]),
        complex=np.array([1j, 2j]),
        records=np.zeros(2, dtype=[("age", "f4")]),
    )
    x, y = np.arange(60, dtype="f4").reshape(2, 1, 5, 6), np.array([3, 0])
    np.savez(out / "plain.npz", x=x, y=y)
    np.savez_compressed(out / "fortran.npz", X=np.asfortranarray(x), y=y[:, None], names=np.array([None]))
    colour = pixels(3)
    np.savez_compressed(out / "keras.npz", x_train=colour[:2], y_train=[0, 1], x_test=colour[2:], y_test=[1])


def pixels(count: int) -> np.ndarray:
    """N×H×W×C: 40·image + 60·channel + 6·row + column."""
    image, row, column, channel = np.indices((count, 5, 6, 3))
    return (40 * image + 60 * channel + 6 * row + column).astype("u1")


def images(out: Path) -> None:
    first, second = (Image.fromarray(image) for image in pixels(2))
    first.save(out / "first.png")
    second.convert("RGBA").save(out / "second_alpha.png")
    third = Image.frombytes("P", first.size, bytes(range(30)))
    third.putpalette(pixels(3)[2].tobytes())
    third.save(out / "third_palette.png")
    first.getchannel("R").save(out / "first_red.png")
    Image.fromarray(pixels(1)[0, :, :, 0].astype("u2")).save(out / "deep.png")
    exif = Image.Exif()
    exif[0x0112] = 6  # The orientation: turn clockwise to show.
    first.transpose(Image.Transpose.ROTATE_90).save(out / "first_turned.jpg", quality=100, subsampling=0, exif=exif)
    first.save(out / "first_progressive.jpg", quality=100, subsampling=0, progressive=True)


def weights(out: Path) -> None:
    torch.manual_seed(0)
    model = torch.nn.ModuleDict({"conv": torch.nn.Conv2d(2, 3, 2), "fc": torch.nn.Linear(3, 2)})
    state = model.state_dict()
    for tensor in state.values():
        tensor.mul_(64).round_().div_(64)  # Exact in every float type.
    safetensors.torch.save_file(state, out / "expected.safetensors")
    torch.save(state, out / "plain.pth")
    flat = torch.cat([torch.ones(1), state["conv.bias"], state["fc.bias"].repeat_interleave(2)]).double()
    views = {
        "conv.weight": state["conv.weight"].half().contiguous(memory_format=torch.channels_last),
        "conv.bias": flat[1:4],
        "fc.weight": torch.nn.Parameter(state["fc.weight"].bfloat16().T.contiguous().T),
        "fc.bias": flat[4::2],
    }
    torch.save(views, out / "views.pth")
    checkpoint = {
        "state_dict": {f"module._orig_mod.{name}": tensor for name, tensor in state.items()},
        "optimizer": torch.optim.Adam(model.parameters()).state_dict(),
        "loss": torch.tensor(0.5),
        "accuracy": np.float64(0.9),
        "arguments": argparse.Namespace(rate=0.1),
        "generator": np.random.default_rng(0).bit_generator.state,
    }
    torch.save(checkpoint, out / "checkpoint.pth")
    torch.save({"model": state, "ema": dict(state)}, out / "two.pth")
    torch.save(model, out / "whole.pth")
    torch.save(state, out / "legacy.pth", _use_new_zipfile_serialization=False)
    torch.save(state, out / "protocol4.pth", pickle_protocol=4)
    torch.save({"fc.weight": state["fc.weight"].to_sparse()}, out / "sparse.pth")
    torch.save({"fc.weight": torch.zeros(1).expand(2**15, 2**15)}, out / "expanded.pth")


if __name__ == "__main__":
    for write, crate in [(arrays, "training"), (images, "training"), (weights, "models")]:
        folder = ROOT / crate / "tests" / "files"
        folder.mkdir(exist_ok=True)
        write(folder)
