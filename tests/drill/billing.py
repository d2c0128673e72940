"""What requests would be billed, with a prompt cache that works as Anthropic's does. A token is four characters."""

import hashlib
import json

from rescue.claude.spending import CACHE_READ
from rescue.planner import estimate

_WRITE_FOR_AN_HOUR = 2.0


class Billing:
    def __init__(self):
        self.cached, self.total = set(), 0.0  # the total is in tokens of plain input

    def expire(self):
        self.cached.clear()

    def usage_of(self, request, reply):
        """The longest prefix that an earlier request ended with, or its tools and system prompt, is read."""
        head = [request["model"], request.get("tools", []), request.get("system", [])[1:]]  # the first is a header
        digest, tokens, read, ends = hashlib.sha256(), 0, 0, []
        for part in [head, *(_blocks(message) for message in request["messages"])]:
            text = json.dumps(_without_cache_marks(part))
            digest.update(text.encode())
            tokens += len(text) // 4
            ends.append(digest.hexdigest())
            read = tokens if ends[-1] in self.cached else read
        self.cached.update([ends[0], ends[-1]])
        output = len(json.dumps(reply)) // 4
        write = _WRITE_FOR_AN_HOUR if '"ttl": "1h"' in json.dumps(request) else estimate.CACHE_WRITE
        self.total += read * CACHE_READ + (tokens - read) * write + output * estimate.OUTPUT
        return {
            "input_tokens": 0,
            "cache_creation_input_tokens": tokens - read,
            "cache_read_input_tokens": read,
            "output_tokens": output,
        }


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _without_cache_marks(value):
    if isinstance(value, dict):
        return {name: _without_cache_marks(item) for name, item in value.items() if name != "cache_control"}
    return [_without_cache_marks(item) for item in value] if isinstance(value, list) else value
