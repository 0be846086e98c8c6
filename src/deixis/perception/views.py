"""What is taken from a picture encoder."""

from dataclasses import dataclass
from typing import Literal

Form = Literal["pooled", "grid", "posteriors"]
Layout = Literal["channels-first", "channels-last"]  # where the width stands in a row of a feature file


@dataclass(frozen=True)
class View:
    form: Form = "pooled"
    layer: str | None = None  # a module's name; by default the encoder's own output
    squared: bool = False  # the picture is stretched first, so that a crop takes little of it

    def of(self, encoder: str) -> str:
        """For messages and cache keys."""
        layer = f" of {self.layer}" if self.layer else ""
        return encoder if self == View() else f"{encoder} ({self.form}{layer}{', squared' * self.squared})"

    @property
    def flags(self) -> str:
        layer = f" --layer {self.layer}" if self.layer else ""
        return f" --as {self.form}" * (self.form != "pooled") + layer + " --squared" * self.squared
