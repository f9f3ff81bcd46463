"""Drawings that several chapters make."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from lib.synth.attacks import AttackCurve


def draw_curve(axis: Axes, curve: AttackCurve, label: str) -> None:
    """An attack's trade-off curve inside its confidence band."""
    a = curve.type_one
    b = curve.type_two
    one = curve.margin_one
    two = curve.margin_two
    (line,) = axis.plot(a, b, label=label, linewidth=2, clip_on=False)
    grid = np.linspace(0, 1, 501)
    low, high = np.interp(grid + one, a, b, right=0), np.interp(grid - one, a, b, left=1)
    axis.fill_between(grid, low - two, high + two, color=line.get_color(), alpha=0.15, linewidth=0)
    axis.plot([0, 1], [1, 0], color="grey", linestyle="-", linewidth=0.7)
    axis.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axis.set(xlabel="type I: members missed", ylabel="type II: non-members accused")


def draw_digits(axis: Axes, rows: NDArray, *, columns: int, title: str = "") -> None:
    """The first 784 numbers of each row as an image, white on black, `columns` images across."""
    tiles = rows[:, :784].reshape(-1, columns, 28, 28).transpose(0, 2, 1, 3)
    axis.imshow(tiles.reshape(-1, 28 * columns), cmap="gray", vmin=0, vmax=1)
    axis.set(xticks=[], yticks=[], title=title)
    axis.spines[:].set_visible(True)
