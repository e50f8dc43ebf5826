"""The slices that consecutive lanes take at a regular distance along one axis, as one slice of the array."""

from dataclasses import dataclass

from autoloop.ir import Value, scalar
from autoloop.ir.builder import Builder, replaced

MAX_STACKED_WINDOW = 8  # Overlapping slices up to this length are read as shifted copies, and longer ones gathered.


@dataclass
class Slab:
    starts: list[Value]  # Of the lowest slice.
    shape: tuple[int, ...]  # Of one lane's slice.
    axis: int
    step: int  # From one lane's start to the next one's.
    lanes: int

    @property
    def width(self) -> int:
        return self.shape[self.axis]

    @property
    def pitch(self) -> int:
        return abs(self.step)

    @property
    def extent(self) -> int:
        return (self.lanes - 1) * self.pitch + self.width

    def read(self, out: Builder, array: Value) -> Value:
        """Returns the slices with the lanes first."""
        region = out.read(array, self.starts, self.sized(self.extent))
        if self.width == self.pitch:
            split = out.reshape(region, self.sized(self.lanes, self.width))
        elif self.width == 1 or self.width > self.pitch:
            columns = [out.reshape(self.column(out, region, at), self.sized(self.lanes, 1)) for at in range(self.width)]
            split = out.concatenate(columns, self.axis + 1)
        else:
            split = out.read(self.rows(out, region), [0] * (array.ndim + 1), self.sized(self.lanes, self.width))
        if self.step < 0:
            split = out.reverse(split, self.axis)
        return out.move_axis(split, self.axis, 0)

    def write(self, out: Builder, array: Value, updates: Value) -> Value:
        """The slices must not overlap."""
        split = out.move_axis(updates, 0, self.axis)
        if self.step < 0:
            split = out.reverse(split, self.axis)
        if self.width < self.pitch:
            rows = self.rows(out, out.read(array, self.starts, self.sized(self.extent)))
            gaps = out.read(
                rows,
                replaced([0] * rows.ndim, self.axis + 1, self.width),
                self.sized(self.lanes, self.pitch - self.width),
            )
            split = out.concatenate([split, gaps], self.axis + 1)
        joined = out.reshape(split, self.sized(self.lanes * max(self.pitch, self.width)))
        return out.write(array, out.read(joined, [0] * array.ndim, self.sized(self.extent)), self.starts)

    def sized(self, *sizes: int) -> list[int]:
        return replaced(self.shape, self.axis, *sizes)

    def column(self, out: Builder, region: Value, offset: int) -> Value:
        """The element at `offset` in each lane's slice."""
        starts = replaced([0] * region.ndim, self.axis, offset)
        if self.pitch == 1:
            return out.read(region, starts, self.sized(self.lanes))
        attrs = {
            "start_indices": tuple(starts),
            "limit_indices": tuple(self.sized(self.extent - self.width + offset + 1)),
            "strides": tuple(replaced([1] * region.ndim, self.axis, self.pitch)),
        }
        return out.make("slice", [region], self.sized(self.lanes), region.dtype, **attrs)

    def rows(self, out: Builder, region: Value) -> Value:
        """The region with one row for each lane: its slice, then the gap up to the next."""
        padding = tuple(replaced([(0, 0, 0)] * region.ndim, self.axis, (0, self.pitch - self.width, 0)))
        shape, zero = self.sized(self.lanes * self.pitch), scalar(0, region.dtype)
        padded = out.make("pad", [region, zero], shape, region.dtype, padding_config=padding)
        return out.reshape(padded, self.sized(self.lanes, self.pitch))
