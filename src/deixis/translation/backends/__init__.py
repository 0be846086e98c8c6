"""The kinds of translator. Each is imported only when it is asked, so that none waits for another's libraries.

A plug-in is asked only for a model that has its name: `-m NAME`, or `-m NAME:ANYTHING`.
"""

import inspect
import os
import re
from pkgutil import resolve_name

from deixis.core import registry
from deixis.core.errors import DeixisError
from deixis.translation.backend import Backend
from deixis.translation.options import LoadOptions

# The first that accepts the options is used. The native backend accepts any, so it comes last.
BACKENDS: list[str | type[Backend]] = [
    "deixis.translation.backends.chat.loading:ChatLoader",
    "deixis.translation.backends.pivot:PivotBackend",
    "deixis.translation.backends.native.backend:NativeBackend",
]
_PREFIX = re.compile(r"([\w.-]{2,})(:|$)")  # one letter would be a drive of Windows


def backend_class(options: LoadOptions) -> type[Backend]:
    if plugged_in := _plugged_in(options):
        return plugged_in
    classes = (resolve_name(entry) if isinstance(entry, str) else entry for entry in BACKENDS)
    return next(kind for kind in classes if kind.accepts(options))


def load_plugin(plugin: registry.Plugin) -> type[Backend]:
    backend = plugin.load_class(Backend)
    if not isinstance(inspect.getattr_static(backend, "load"), classmethod | staticmethod):
        raise plugin.broken(f"{backend.__name__}.load must be a @classmethod")
    return backend


def _plugged_in(options: LoadOptions) -> type[Backend] | None:
    """A server's models and a folder that exists outrank a plug-in's name."""
    if options.server is not None:
        return None
    for model in options.models:
        match = _PREFIX.match(model)
        if not match or os.path.exists(model):  # noqa: PTH110 - it never raises
            continue
        name, colon = match.groups()
        plugin = registry.find("backend", name.lower())
        if plugin:
            if len(options.models) > 1:
                raise DeixisError(f"{plugin} cannot be part of an ensemble. Give -m once.")
            backend = load_plugin(plugin)
            if not backend.accepts(options):
                raise DeixisError(f"{plugin} does not take -m {model} with these options. See its documentation.")
            return backend
        if colon:
            installed = ", ".join(registry.names("backend")) or "none"
            raise DeixisError(
                f"{model} is no folder, and no plug-in has a backend '{name}' (installed: {installed}). "
                "Install its package; or, for a model on a server, pass --server."
            )
    return None
