"""One file an operator. A new operator's config joins the union below."""

from typing import Annotated

from pydantic import Field

from deixis.fusion.gated import GatedConfig
from deixis.fusion.multiply import MultiplyConfig

AnyFusionConfig = Annotated[GatedConfig | MultiplyConfig, Field(discriminator="kind")]
