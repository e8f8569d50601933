from __future__ import annotations

import logging

_logger = logging.getLogger("optatlas")


class Warnings:
    """Tells of each kind of trouble once.

    It uses logging, because a filter can turn the warnings module's into exceptions.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._told: set[str] = set()

    def once(self, kind: str, text: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            _logger.warning("optatlas: %s: %s", self._name, text)
