"""Element-wise multiplication. At the target embeddings it is trg-mul (Caglayan et al. 2017)."""

from typing import Literal

from torch import Tensor, nn

from deixis.core.tensors import Trace
from deixis.fusion.base import FusionConfig, Site, VectorFusion, zeroed


class MultiplyConfig(FusionConfig):
    kind: Literal["multiply"] = "multiply"
    site: Site = "target_embedding"

    def build(self, stream_width: int, site_width: int) -> "Multiply":
        return Multiply(self, stream_width, site_width)


class Multiply(VectorFusion):
    def __init__(self, config: MultiplyConfig, stream_width: int, site_width: int) -> None:
        super().__init__(config, stream_width, site_width)
        self.is_eased = bool(config.ease_in)
        if self.is_eased:
            zeroed(self.projection)
        else:
            nn.init.ones_(self.projection.bias)  # v starts positive, so words keep their signs

    def combine(self, x: Tensor, v: Tensor, trace: Trace | None) -> Tensor:
        return x + x * v if self.is_eased else x * v
