from dataclasses import dataclass
from typing import Callable


@dataclass
class Workload:
    step: Callable[[], object]
    wait: Callable[[], object]  # For the device to finish.
    result: Callable[[], str]  # After two steps; the same under every tool.
    steps_per_round: int
