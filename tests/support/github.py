"""GitHub's REST API on loopback: the routes that rescue asks, with the documented paging, errors and limits."""

import json
import re
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

REPOSITORY = "acme/widgets"
TOKEN = "test-token"
DOCS = "https://docs.github.com/rest"

# What an agent's `gh pr create` and `gh issue create` run.
GH = """#!/bin/sh
kind=$1
[ "$2" = create ] || {{ echo "gh: not in these tests" >&2; exit 1; }}
while [ $# -gt 0 ] && [ "$1" != --title ]; do shift; done
[ "$kind" = pr ] && branch=$(git branch --show-current)
exec {python} -c 'import sys, urllib.request as r; print(r.urlopen(sys.argv[1], "\\n".join(sys.argv[2:]).encode()).read().decode())' {url}/gh "$2" "$branch"
"""  # noqa: E501


def serve(respond):
    """Start a server. `respond(request)` returns a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            status, headers, text = respond(self)
            data = text.encode()
            try:
                self.send_response(status)
                for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)
            except ConnectionError:
                pass

        do_POST = do_PATCH = do_PUT = do_DELETE = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class GitHub:
    def __init__(self):
        self.items, self.releases, self.requests, self.tokens = [], {}, [], set()
        self.refusal = None  # a whole reply, given to every request after the first `answers_first`
        self.answers_first = 0
        self.has_search = True
        self.server = serve(self._respond)
        self.url = self.server.url

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def open(self, title, branch=None, state="open", at=None):
        """A pull request if there is a branch, else an issue."""
        number = len(self.items) + 1
        url = f"https://github.com/{REPOSITORY}/{'pull' if branch else 'issues'}/{number}"
        item = {"number": number, "title": title, "html_url": url, "created_at": stamp(at or time.time())}
        self.items.append(item | {"branch": branch, "our_state": state})
        return url

    def set_state(self, url, state):
        next(item for item in self.items if item["html_url"] == url)["our_state"] = state

    def url_of(self, title):
        return next((item["html_url"] for item in self.items if item["title"] == title), None)

    def _as(self, kind, item):
        state, branch = item["our_state"], item["branch"]
        row = {name: item[name] for name in ("number", "title", "html_url", "created_at")}
        row["state"] = "closed" if state in ("closed", "merged") else "open"
        merged = {"merged_at": item["created_at"] if state == "merged" else None}
        if branch:
            row["draft"] = state == "draft"
            head = {"head": {"ref": branch, "label": f"acme:{branch}"}}
            row |= merged | head if kind == "pulls" else {"pull_request": merged}
        return row

    def _respond(self, request):
        url = urlsplit(request.path)
        if url.path == "/gh":
            title, _, branch = request.body.decode().partition("\n")
            return 201, {}, self.open(title, branch or None)
        self.requests.append(f"{request.command} {request.path}")
        self.tokens.add(request.headers.get("Authorization"))
        if self.refusal and len(self.requests) > self.answers_first:
            return self.refusal() if callable(self.refusal) else self.refusal
        if request.headers.get("Authorization") not in (f"token {TOKEN}", f"Bearer {TOKEN}"):
            return error(401, "Bad credentials")
        return self._route(url.path, dict(parse_qsl(url.query)))

    def _route(self, path, query):
        newest_first = sorted(self.items, key=lambda item: (item["created_at"], item["number"]), reverse=True)
        rest = path.removeprefix(f"/repos/{REPOSITORY}/")
        if rest in ("pulls", "issues"):
            rows = [self._as(rest, it) for it in newest_first if rest == "issues" or it["branch"]]
            rows = [row for row in rows if query.get("state", "open") in ("all", row["state"])]
            rows = [row for row in rows if "head" not in query or row["head"]["label"] == query["head"]]
            return self._page(path, query, rows, lambda page: page)
        if found := re.fullmatch(r"issues/(\d+)", rest):
            for item in self.items[int(found[1]) - 1 :][:1]:
                return 200, {}, json.dumps(self._as("issues", item))
        if (tag := unquote(rest.removeprefix("releases/tags/"))) in self.releases:
            return 200, {}, json.dumps({"tag_name": tag, "html_url": self.releases[tag]})
        if path == "/search/issues" and self.has_search:
            if not (found := re.fullmatch(rf"repo:{REPOSITORY} is:(pr|issue) created:(\S+)\.\.(\S+)", query["q"])):
                return error(422, "Validation Failed")
            items = [it for it in newest_first if found[2] <= it["created_at"] <= found[3]]
            rows = [self._as("issues", it) for it in items if bool(it["branch"]) == (found[1] == "pr")]
            return self._page(
                path, query, rows, lambda it: {"total_count": len(rows), "incomplete_results": False, "items": it}
            )
        return error(404, "Not Found")

    def _page(self, path, query, rows, wrap):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        last = -(-len(rows) // size)
        pages = {"next": page + 1, "last": last} if page < last else {}
        links = ", ".join(
            f'<{self.url}{path}?{urlencode(query | {"page": n})}>; rel="{rel}"' for rel, n in pages.items()
        )
        return 200, {"Link": links} if links else {}, json.dumps(wrap(rows[(page - 1) * size : page * size]))


def error(status, message, **headers):
    body = {"message": message, "documentation_url": DOCS, "status": str(status)}
    return status, {name.replace("_", "-"): value for name, value in headers.items()}, json.dumps(body)
