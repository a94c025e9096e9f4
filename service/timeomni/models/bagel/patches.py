"""Images as grids of patches. Inside a patch the order is (row, column, channel), unlike a convolution's."""

from torch import Tensor


def to_signed(pixels: Tensor) -> Tensor:
    """uint8 to float32 in [-1, 1]."""
    return pixels.float() / 127.5 - 1


def patchify(image: Tensor, side: int) -> Tensor:
    """[height, width, channels] -> [rows, columns, side * side * channels]"""
    height, width, channels = image.shape
    return image.reshape(height // side, side, width // side, side, channels).transpose(1, 2).flatten(2)


def unpatchify(patches: Tensor, side: int) -> Tensor:
    rows, columns, _ = patches.shape
    return patches.reshape(rows, columns, side, side, -1).transpose(1, 2).reshape(rows * side, columns * side, -1)


def corner(table: Tensor, table_side: int, patches: Tensor) -> Tensor:
    """The top-left part of a square position table that covers a grid of patches."""
    rows, columns = patches.shape[:2]
    return table.view(table_side, table_side, -1)[:rows, :columns]
