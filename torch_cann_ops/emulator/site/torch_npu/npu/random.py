"""Each device's default generator. The numbers are not a card's."""

from collections.abc import Iterable

import torch
from torch import Tensor

from torch_cann_ops.emulator import _native, graphs

from . import utils
from .utils import Device

__all__ = [
    *("default_generators", "get_rng_state", "get_rng_state_all", "initial_seed", "manual_seed"),
    *("manual_seed_all", "seed", "seed_all", "set_rng_state", "set_rng_state_all"),
]

default_generators = tuple(map(_native.default_generator, range(utils.device_count())))


def _generator(device: Device = None) -> torch.Generator:
    return default_generators[utils._existing_index(device)]


def get_rng_state(device: Device = "npu") -> Tensor:
    return _generator(device).get_state()


def get_rng_state_all() -> list[Tensor]:
    return [generator.get_state() for generator in default_generators]


def set_rng_state(new_state: Tensor, device: Device = "npu") -> None:
    wanted = torch.Generator("npu").set_state(new_state)
    graphs.set_generator(_generator(device), wanted.initial_seed(), wanted.get_offset())


def set_rng_state_all(new_states: Iterable[Tensor]) -> None:
    for index, state in enumerate(new_states):
        set_rng_state(state, index)


def manual_seed(seed: int) -> None:
    if utils.is_available():
        graphs.set_generator(_generator(), int(seed), 0)


def manual_seed_all(seed: int) -> None:
    for generator in default_generators:
        graphs.set_generator(generator, int(seed), 0)


def seed() -> None:
    if utils.is_available():
        _generator().seed()


def seed_all() -> None:
    if utils.is_available():
        manual_seed_all(_generator().seed())


def initial_seed() -> int:
    return _generator().initial_seed()
