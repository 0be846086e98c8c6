"""What a person sees of a run: a line for each validation, TensorBoard logs and a learning curve."""

from pathlib import Path
from typing import Any

from deixis.core.errors import install_line
from deixis.core.files import replacing
from deixis.core.report import log

History = list[dict[str, Any]]


class Monitor:
    def __init__(self, folder: Path, first_update: int) -> None:
        self.folder, self.writer = folder, None
        try:
            from torch.utils.tensorboard import SummaryWriter
        except ImportError:
            log.info(f"For TensorBoard logs, run {install_line('tensorboard')}.")
        else:
            # Hides whatever a killed run logged after its last checkpoint.
            self.writer = SummaryWriter(str(folder / "tensorboard"), purge_step=first_update + 1)

    def scalars(self, update: int, values: dict[str, float]) -> None:
        for name, value in values.items() if self.writer else ():
            self.writer.add_scalar(name, value, update)  # type: ignore[union-attr]

    def validated(self, history: History) -> None:
        last = history[-1]
        log.info(
            f"Epoch {last['epoch']:.1f}, update {last['update']:,}: training loss {last['train_loss']:.3f}, "
            f"validation {describe(last['valid'])}{' (best)' if last['best'] else ''}"
        )
        self.scalars(last["update"], {f"valid/{name}": value for name, value in last["valid"].items()})
        draw_curve(history, self.folder / "curve.png")

    def close(self) -> None:
        if self.writer:
            self.writer.close()


def describe(scores: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.{3 if name == 'loss' else 1}f}" for name, value in scores.items())


def draw_curve(history: History, path: Path) -> None:
    from matplotlib.figure import Figure

    names, epochs = list(history[-1]["valid"]), [entry["epoch"] for entry in history]
    figure = Figure(figsize=(5 * len(names), 3.5))
    figure.subplots_adjust(left=0.14 / len(names), right=0.97, bottom=0.15, top=0.95, wspace=0.25)
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        axes.plot(epochs, [entry["valid"][name] for entry in history], ".-", label="validation")
        if name == "loss":
            axes.plot(epochs, [entry["train_loss"] for entry in history], ".-", label="training")
        axes.set(xlabel="epoch", ylabel="loss (nats a token)" if name == "loss" else name)
        axes.grid(alpha=0.3)
        axes.legend()
    with replacing(path) as scratch:
        figure.savefig(scratch, format="png", dpi=110)
