import pytest
import torch


@pytest.fixture(scope="module", params=["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"])
def device(request):
    """Tensors are moved there one by one, never by a default device, so that a stray CPU tensor shows."""
    return torch.device(request.param)
