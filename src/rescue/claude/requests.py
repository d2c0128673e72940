"""The person's request as they typed it. Claude Code records a slash command as tags."""

from rescue.support.patterns import regex

# <command-message>audit</command-message>\n<command-name>/audit</command-name>\n<command-args>src</command-args>
_LEADING_TAG = regex(r"(?s)\s*<(command-(?:name|message|args|contents)|skill-format)>(.*?)</\1>")


def as_typed(request: str) -> str:
    """Return "/audit src" for a slash command's tags, and any other request unchanged."""
    tags = {}
    end = 0
    while found := _LEADING_TAG.match(request, end):
        tags[found[1]] = found[2].strip()
        end = found.end()
    if "command-name" not in tags:
        return request

    name = tags["command-name"].removeprefix("/")
    command = f"/{name} {tags.get('command-args', '')}".rstrip()
    return command + request[end:].rstrip()
