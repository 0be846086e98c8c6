"""One file an operator. A file in this folder that defines a FusionConfig is found by its `kind`."""

import importlib
import operator
import pkgutil
from functools import reduce
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from deixis.fusion.base import FusionConfig

_MODULES = [importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)]
CONFIGS = [
    value
    for module in _MODULES
    for value in vars(module).values()
    if isinstance(value, type)
    and issubclass(value, FusionConfig)
    and value.__module__ == module.__name__
    and not value.model_fields["kind"].is_required()
]

if TYPE_CHECKING:
    AnyFusionConfig = FusionConfig
else:
    AnyFusionConfig = Annotated[reduce(operator.or_, CONFIGS), Field(discriminator="kind")]
