"""Programs that run the rest of their command line, such as `sudo` and `timeout`, and the options that they take."""

from rescue.support.patterns import regex

_SHELL_KEYWORDS = frozenset({"if", "then", "else", "elif", "do", "while", "until", "!", "{"})
# Each wrapper, with its options whose value is the next word
_TAKES_A_VALUE = {
    "sudo": "-u --user -g --group -h --host -p --prompt -C -D --chdir -R -r -t -T -U",
    "doas": "-u -C",
    "env": "-u --unset -C --chdir",
    "timeout": "-s --signal -k --kill-after",
    "gtimeout": "-s --signal -k --kill-after",
    "xargs": "-a --arg-file -d --delimiter -E -I -J -L -n --max-args -P --max-procs -s",
    "time": "-f --format -o --output",
    "nice": "-n --adjustment",
    "stdbuf": "-i -o -e",
    "exec": "-a",
    "command": "",
    "nohup": "",
    "setsid": "",
}
_ASSIGNMENT = regex(r"\w+=")
_DURATION = regex(r"[\d.]+[smhd]?|\$\{?\w+\}?")  # 30s, 1.5m or $LIMIT


def without_wrappers(words: list[str]) -> tuple[list[str], list[str]]:
    """Return the NAME=value words before the command that really runs, and that command's own words."""
    assignments = []
    wrapper = ""
    place = 0
    while place < len(words):
        word = words[place]
        program = word.rpartition("/")[2]
        if _ASSIGNMENT.match(word):
            assignments.append(word)
        elif program in _TAKES_A_VALUE:
            wrapper = program
        elif wrapper == "command" and word in ("-v", "-V"):  # which only looks the rest up
            return assignments, ["which", *words[place + 1 :]]
        elif word.startswith("-"):
            if _takes_a_value(wrapper, word):
                place += 1
        elif wrapper.endswith("timeout") and _DURATION.fullmatch(word):
            wrapper = ""
        elif word not in _SHELL_KEYWORDS and word != "{}" and not word.isdecimal():
            break
        place += 1
    return assignments, words[place:]


def _takes_a_value(wrapper: str, option: str) -> bool:
    options = _TAKES_A_VALUE.get(wrapper, "").split()
    if wrapper == "sudo" and option[1:].isalpha() and len(option) <= 3:  # the -u of `sudo -Eu ci`
        option = f"-{option[-1]}"
    return option in options
