"""Which configuration folders hold the runs of a chain, where one account went on with the run of another.

Each account has a folder of its own, and Claude Code writes a relaunch into the one that it is started with. So the
state folder, which they share, remembers where else to look.
"""

import os
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from rescue.support.state import recall, remembering

_REMEMBERED_AS = "accounts"
_KEPT_SECONDS = 60 * 86_400  # twice as long as Claude Code keeps transcripts


class SharedChain(NamedTuple):
    run_ids: list[str]  # those that were known when it was last remembered
    configs: list[str]
    at: float


def shared_chains() -> list[SharedChain]:
    chains = []
    for stored in recall(_REMEMBERED_AS).values():
        try:
            run_ids, configs, at = stored
            chains.append(SharedChain(list(map(str, run_ids)), list(map(str, configs)), float(at)))
        except (TypeError, ValueError):
            continue
    return chains


def configs_of_chain(run_ids: Collection[str]) -> list[Path]:
    """Return the configuration folders that are remembered to hold runs of this chain."""
    configs: list[Path] = []
    for chain in shared_chains():
        if any(run_id in run_ids for run_id in chain.run_ids):
            configs += map(Path, chain.configs)
    return configs


def remember_shared_chain(run_ids: list[str], configs: Iterable[Path]) -> None:
    """Note that these folders hold runs of the chain, or are about to. `run_ids` starts with its first run."""
    now = time.time()
    with remembering(_REMEMBERED_AS) as remembered:
        folders = {os.path.realpath(config) for config in (*configs, *configs_of_chain(run_ids))}
        recent = [chain for chain in shared_chains() if chain.run_ids and chain.at > now - _KEPT_SECONDS]
        remembered.clear()
        for chain in recent:
            remembered[chain.run_ids[0]] = chain
        remembered[run_ids[0]] = SharedChain(run_ids, sorted(folders), now)
