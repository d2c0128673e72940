import atexit
import gc
import sys


def main() -> None:
    # A hook runs on every session start, so it goes round click and all that the other commands import.
    if len(sys.argv) == 3 and sys.argv[1] == "hook" and not sys.argv[2].startswith("-"):
        from rescue.plugin import run_hook

        run_hook(sys.argv[2])
        return
    from rescue.cli.main import cli

    # Reading a run makes many small objects and no cycles. By default they are scanned again and again, and at exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    cli(prog_name="rescue")


if __name__ == "__main__":
    main()
