"""A section is a group of related tags with models of its own. Only a wide stream has more than one.

Each output is in one section. An input is in all that answer to it.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.config.models import ModelSettings
from monitor.detect.peers import Peers
from monitor.engine.parts import Directory
from monitor.kernel.packed import Counts
from monitor.model.conditions import Conditions
from monitor.model.level import Level
from monitor.model.state import Model


class Section(NamedTuple):
    """In the order of `engine.parts`."""

    model: Model
    conditions: Conditions
    level: Level
    peers: Peers

    @property
    def inputs(self) -> Counts:
        return self.peers.inputs

    @property
    def outputs(self) -> Counts:
        return self.peers.outputs

    @property
    def tags(self) -> Counts:
        return np.concatenate((self.inputs, self.outputs))

    def copy(self) -> Section:
        return Section(self.model.copy(), self.conditions.copy(), self.level.copy(), self.peers.copy())


class Sections(tuple[Section, ...]):
    """With the directory in which the step finds them. The first gives the variates that are reported."""

    def __init__(self, _sections: Iterable[Section] = (), /) -> None:
        addresses = [part.address for section in self for part in section]
        self.directory = Directory.of(addresses=addresses, events=[0] * len(self))
        self.address = self.directory.address
        self.widest = max((len(section.model.centre) for section in self), default=0)

    def drop_views(self) -> None:
        for part in (self.directory, *(part for section in self for part in section)):
            part.drop_views()

    def holding(self, output: int) -> tuple[Section, int]:
        """An output's section, and its place among the outputs there."""
        return next(
            (section, int(places[0]))
            for section in self
            if len(places := np.flatnonzero(section.outputs == output))
        )


def with_tags(settings: ModelSettings, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> ModelSettings:
    if (inputs, outputs) == (settings.inputs, settings.outputs):
        return settings
    kept = {key: getattr(settings, key) for key in ModelSettings.model_fields}
    kept |= {"inputs": inputs, "outputs": outputs, "by_tag": {}}
    return ModelSettings.model_construct(**kept)


def settings_of(settings: ModelSettings, peers: Peers) -> ModelSettings:
    """As if the section were a model of its own."""
    inputs, outputs = (tuple(settings.tags[tag] for tag in tags) for tags in (peers.inputs, peers.outputs))
    return with_tags(settings, inputs, outputs)
