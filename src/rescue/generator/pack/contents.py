"""What a pack holds, beside the sessions, the salvage and the revived conversations."""

from msgspec import Struct

FORMAT = 1
INDEX = "pack.json"  # the first member
MAX_BYTES = 4 * 2**30  # unpacked
MAX_MEMBERS = 500_000


class Index(Struct, frozen=True):
    run_id: str  # the newest of the chain
    chain: tuple[str, ...]
    transcripts: int
    saved_files: int
    saved_commits: int
    may_be_secret: tuple[str, ...]  # saved files
    format: int = FORMAT
    left_out: tuple[str, ...] = ()  # what could not be saved, each with the reason
