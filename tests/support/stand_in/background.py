"""`claude --bg --resume SESSION FLAG… -- PROMPT`, and `claude stop ID`."""

import json
import os
import signal
import subprocess
import sys

from tests.support.stand_in.settings import config_folder, read_json


def start(session, prompt, switches):
    """Start the session apart from this process. It keeps the flags of the first time."""
    if switches.has_no_background:
        sys.exit("error: unknown option '--bg'")
    job = config_folder() / "jobs" / session[:8] / "state.json"
    given = sys.argv[sys.argv.index(session) + 1 : sys.argv.index("--")]
    flags = read_json(job).get("respawnFlags", given)
    job.parent.mkdir(parents=True, exist_ok=True)
    job.write_text(json.dumps({"respawnFlags": flags}))

    command = [sys.argv[0], "--in-the-background", "--resume", session, *flags, "--", prompt]
    nowhere = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.Popen(command, start_new_session=True, **nowhere)
    print(f"To end it: claude stop {session[:8]}")


def stop(short_id):
    for process in map(read_json, config_folder().glob("sessions/*.json")):
        if process["kind"] == "bg" and process["sessionId"].startswith(short_id):
            os.kill(process["pid"], signal.SIGTERM)
