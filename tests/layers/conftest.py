"""The conditions under which the kernels are tested."""

import pytest
import torch

from deixis.layers.kernels.library import _processor_features

# Without these, the processor's own form is the AVX2 one, which need not be compiled a second time.
_HAS_WIDER_FORM = not {"avx512bw", "avx_vnni"}.isdisjoint(_processor_features().split())


@pytest.fixture(params=[1, 3])
def threads(request, monkeypatch):
    monkeypatch.setattr("deixis.layers.kernels.library._WORTH_A_THREAD", 1)
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(1)


@pytest.fixture(params=["", "-march=haswell"] if _HAS_WIDER_FORM else [""])
def every_form(request, monkeypatch):
    """The kernels for this processor, and those for plain AVX2."""
    monkeypatch.setenv("CXXFLAGS", request.param)
