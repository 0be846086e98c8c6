"""The picture as a recurrent encoder's or decoder's first state (Calixto and Liu 2017; Caglayan et al. 2017)."""

from typing import Literal

from torch import Tensor

from deixis.core.tensors import Trace
from deixis.fusion.base import FusionConfig, VectorFusion, zeroed


class InitConfig(FusionConfig):
    kind: Literal["init"] = "init"
    site: Literal["encoder_init", "decoder_init"] = "decoder_init"

    def build(self, stream_width: int, site_width: int) -> "Init":
        return Init(self, stream_width, site_width)


class Init(VectorFusion):
    def __init__(self, config: InitConfig, stream_width: int, site_width: int) -> None:
        super().__init__(config, stream_width, site_width)
        self.is_eased = bool(config.ease_in)
        if self.is_eased:
            zeroed(self.projection)

    def combine(self, x: Tensor, v: Tensor, trace: Trace | None) -> Tensor:
        return x + v if self.is_eased else v
