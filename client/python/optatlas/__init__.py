"""Streams a training run to optatlas, which says what limits it and what to change.

with optatlas.start("my-run") as run:
    for step in range(steps):
        run.log(step=step, loss=loss, lr=lr)
    print(run.diagnose().summary)

Integrations are in optatlas.torch, .transformers, .lightning, .keras and .optuna.
"""

from ._diagnose import diagnose
from ._probes import Probes
from ._program import Error
from ._run import Run, start
from .messages import Notice, Report

__all__ = ["Error", "Notice", "Probes", "Report", "Run", "diagnose", "start"]
