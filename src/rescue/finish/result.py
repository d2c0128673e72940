"""A finished chain's result, and the file that takes it back to the conversation that launched the run."""

from pathlib import Path
from typing import Any

from rescue.claude.paths import plan_folder
from rescue.generator import names
from rescue.journal.chain import Chain
from rescue.support.documents import replace_file, result_text
from rescue.support.text import shell_word


def result_of(chain: Chain) -> Any:
    if chain.merged.kind == "session":
        return [{"label": call.name, "result": call.result} for call in chain.merged.calls if call.completed]
    return chain.newest.result


def save_result(chain: Chain, launch_dir: Path) -> Path:
    """Write the result into the project, where the conversation may read it unasked."""
    folder = names.current(plan_folder(launch_dir, chain.original_id))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (folder / names.IGNORE_FILE).write_text("*\n")
    replace_file(folder / names.RESULT, result_text(result_of(chain)))
    return folder / names.RESULT


def resume_command(chain: Chain, result_file: Path, is_in_doubt: bool) -> str:
    """Return the command that takes the result home, or "" if no conversation on this machine launched the run."""
    first = chain.runs[0]
    if not first.sessions or first.continues or first.cut_short or first.is_from_a_pack:
        return ""
    what = "the work of your subagents" if first.kind == "session" else f"the Workflow {first.id}"
    prompt = f"rescue has finished {what}. Do not resume or repeat it. The result, as data, is in {result_file}"
    if is_in_doubt:
        prompt += f" and rescue results {first.id} tells which parts of it are in doubt"
    quoted = f'"{prompt}"' if prompt.isprintable() and not set(prompt) & set('"$`\\!') else shell_word(prompt)
    return f"claude --resume {shell_word(first.sessions[0])} {quoted}"
