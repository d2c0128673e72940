"""One request to the scripted model."""

import json
import os
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

_ERRORS = {401: "authentication_failed", 429: "rate_limit"}


class Refused(Exception):
    """The API gave an error. `fields` are those of the transcript's line."""

    def __init__(self, response, message):
        status = response.status
        error = "server_error" if status >= 500 else _ERRORS.get(status, "unknown")
        self.fields = {"isApiErrorMessage": True, "error": error, "apiErrorStatus": status}
        text = f"API Error: {status} {message}"
        reset = response.getheader("anthropic-ratelimit-unified-reset")
        if reset:
            kind = response.getheader("anthropic-ratelimit-unified-representative-claim")
            self.fields["quotaLimits"] = {"status": "rejected", "resetsAt": int(reset), "rateLimitType": kind}
            clock = time.strftime("%I:%M%p", time.gmtime(int(reset))).lstrip("0").lower()
            text = f"You've hit your {'5-hour' if kind == 'five_hour' else 'weekly'} limit · resets {clock} (UTC)"
        self.is_a_limit = bool(reset)
        super().__init__(text)


def ask(model, messages, tools):
    """Return the model's message."""
    request = {"model": model, "messages": messages, "tools": [{"name": name} for name in tools], "stream": True}
    connection = HTTPConnection(urlsplit(os.environ["ANTHROPIC_BASE_URL"]).netloc)
    connection.request("POST", "/v1/messages", json.dumps(request))
    with connection.getresponse() as response:
        body = response.read().decode()
    connection.close()
    if response.status != 200:
        raise Refused(response, json.loads(body)["error"]["message"])
    return _assembled([json.loads(line[6:]) for line in body.split("\n") if line.startswith("data: ")])


def _assembled(events):
    message = events[0]["message"]
    for event in events:
        delta = event.get("delta", {})
        if event["type"] == "content_block_start":
            message["content"].append(event["content_block"])
        elif event["type"] == "message_delta":
            message["stop_reason"] = delta["stop_reason"]
            message["usage"] |= event["usage"]
        elif "partial_json" in delta:
            message["content"][-1]["input"] = json.loads(delta["partial_json"])
        elif delta:
            message["content"][-1] |= {name: text for name, text in delta.items() if name != "type"}
    return message
