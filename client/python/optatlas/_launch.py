"""Which rank of which job this process is, as torchrun, MPI or SLURM tell it."""

from __future__ import annotations

import collections
import functools
import hashlib
import os
import re
import socket
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Broadcast = Callable[[Any], Any]

# A launcher comes before those that may have started it.
_RANK_VARIABLES = [
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ("SLURM_PROCID", "SLURM_NTASKS"),
]
# Each is the same on all ranks of an MPI job, and differs between jobs.
_MPI_JOB_VARIABLES = ["OMPI_MCA_orte_precondition_transports", "PMIX_NAMESPACE", "PMI_KVSNAME"]

# In the names of options that differ between the ranks of a run, or from one attempt to the next.
_PASSING_OPTION = re.compile(
    r"resum|restor|ckpt|checkpoint|hydra\.|^-*(local.|node.|global.)?rank$"
)

_starts_by_name: collections.Counter[str] = collections.Counter()


@dataclass(frozen=True)
class Place:
    rank: int
    world_size: int


def find_place() -> Place:
    if distributed := torch_distributed():
        return Place(distributed.get_rank(), distributed.get_world_size())
    for names in _RANK_VARIABLES:
        rank, size = (os.environ.get(name, "") for name in names)
        if rank.isdecimal() and size.isdecimal():
            return Place(int(rank), int(size))
    return Place(0, 1)


def launch_label() -> str:
    """Tells a requeued job from its earlier self. Without it, the server goes by the time."""
    requeues = os.environ.get("SLURM_RESTART_COUNT")
    return f"requeue {requeues}" if requeues else ""


def run_id(name: str, place: Place, all_ranks: bool, broadcast: Broadcast | None) -> str:
    """The same on all ranks that report, and again after a requeue. Otherwise new."""
    _starts_by_name[name] += 1
    job = _job(place)
    if not job and all_ranks and place.world_size > 1:
        if broadcast is not None:
            return str(broadcast(uuid.uuid4().hex))
        job = os.environ.get("TORCHELASTIC_RUN_ID", "none")
        if job == "none":
            raise ValueError(
                "the ranks have nothing by which to agree on a run: pass the same id= to each, or "
                "call torch.distributed.init_process_group first"
            )
    if not job:
        return uuid.uuid4().hex
    # The arguments tell apart the runs of a sweep within one job.
    key = repr((os.getuid(), job, name, _starts_by_name[name], _lasting_arguments()))
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _lasting_arguments() -> list[str]:
    lasting = []
    value_is_next = False
    for argument in sys.argv[1:]:
        option, equals, _ = argument.partition("=")
        if (equals or argument.startswith("-")) and _PASSING_OPTION.search(option):
            value_is_next = not equals
            continue
        if argument.startswith("-") or not value_is_next:
            lasting.append(argument)
        value_is_next = False
    return lasting


def _job(place: Place) -> str:
    variable = os.environ.get
    if variable("SLURM_JOB_ID"):
        job = f"slurm {variable('SLURM_CLUSTER_NAME')} {variable('SLURM_JOB_ID')}"
        # One allocation at a terminal sees many unrelated runs.
        at_terminal = variable("SLURM_PTY_PORT") or variable("SLURM_JOB_NAME") == "interactive"
        if not at_terminal and "ipykernel" not in sys.modules:
            return job
        if place.world_size > 1 and variable("SLURM_STEP_NUM_TASKS") == str(place.world_size):
            return f"{job} {variable('SLURM_STEP_ID')}"
    # torchrun makes LOGS/attempt_N/RANK/error.json, with a new folder for each job on each node.
    error_file = variable("TORCHELASTIC_ERROR_FILE", "")
    if "/attempt_" in error_file and variable("LOCAL_WORLD_SIZE") == variable("WORLD_SIZE"):
        return f"torchrun {socket.gethostname()} {error_file.rpartition('/attempt_')[0]}"
    if place.world_size > 1:
        return next(filter(None, map(variable, _MPI_JOB_VARIABLES)), "")
    return ""


def torch_distributed() -> Any:
    """The torch.distributed module if it has a process group, or None."""
    distributed: Any = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed
    return None


def torch_broadcast(value: Any) -> Any:
    """Rank 0's `value`. Every rank must call it."""
    distributed = torch_distributed()
    box = [value]
    distributed.broadcast_object_list(box, src=0, group=_host_group(distributed.group.WORLD))
    return box[0]


@functools.lru_cache(maxsize=1)
def _host_group(_world: object) -> Any:
    # On NCCL, reading what was sent would make the host wait for the GPU.
    return torch_distributed().new_group(backend="gloo")
