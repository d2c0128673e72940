"""GitLab's REST API on loopback: the routes that rescue asks, with the documented fields, paging and errors."""

import json
import re
import sys
import time
from datetime import datetime
from urllib.parse import parse_qsl, unquote, urlsplit

from tests.support.github import serve, stamp

PROJECT = "acme/web/widgets"
TOKEN = "test-gitlab-token"
WEB = f"https://gitlab.com/{PROJECT}/-"

# What an agent's `glab mr create` and `glab issue create` run.
GLAB = """#!{python}
import sys, urllib.request
kind, verb, *rest = sys.argv[1:]
if verb != "create":
    sys.exit("glab: not in these tests")
print(urllib.request.urlopen("{url}/glab", rest[rest.index("--title") + 1].encode()).read().decode())
"""


class GitLab:
    def __init__(self, world):
        self.rows, self.releases, self.requests, self.refusal = {"merge_requests": [], "issues": []}, set(), [], None
        self.server = serve(self._respond)
        world.env |= {"GITLAB_HOST": self.server.url, "GITLAB_TOKEN": TOKEN, "GITLAB_REPO": PROJECT}
        (world.root / "bin/glab").write_text(GLAB.format(python=sys.executable, url=self.server.url))
        (world.root / "bin/glab").chmod(0o755)

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def open(self, title, branch=None, state="opened", at=None, **fields):
        """A merge request if there is a branch, else an issue. Each kind has its own numbers."""
        kind = "merge_requests" if branch else "issues"
        iid = len(self.rows[kind]) + 1
        row = {"id": 7000 + iid, "iid": iid, "title": title, "state": state, "web_url": f"{WEB}/{kind}/{iid}"}
        row["created_at"] = stamp(at or time.time()).replace("Z", ".000Z")
        self.rows[kind].append(row | ({"source_branch": branch, "draft": False} if branch else {}) | fields)
        return row["web_url"]

    def _respond(self, request):
        url = urlsplit(request.path)
        if url.path == "/glab":
            return 201, {}, self.open(request.body.decode())
        self.requests.append((request.command, url.path))
        if self.refusal:
            return self.refusal
        if TOKEN not in (request.headers["PRIVATE-TOKEN"], (request.headers["Authorization"] or "")[7:]):
            return 401, {}, json.dumps({"message": "401 Unauthorized"})
        # The project's path is one segment, with its slashes encoded.
        found = re.fullmatch(r"/api/v4/projects/([^/]+)/(\w+)(?:/([^/]+))?", url.path)
        if not found or unquote(found[1]) != PROJECT:
            return 404, {}, json.dumps({"message": "404 Project Not Found"})
        answer = (
            self._one(found[2], unquote(found[3])) if found[3] else self._page(found[2], dict(parse_qsl(url.query)))
        )
        return (404, {}, json.dumps({"message": "404 Not found"})) if answer is None else (200, {}, json.dumps(answer))

    def _one(self, kind, name):
        if kind == "releases":
            return {"tag_name": name, "_links": {"self": f"{WEB}/releases/{name}"}} if name in self.releases else None
        return next((row for row in self.rows[kind] if str(row["iid"]) == name), None)

    def _page(self, kind, query):
        after = datetime.fromisoformat(query.get("created_after", "1970-01-01T00:00:00Z"))
        before = datetime.fromisoformat(query.get("created_before", "2999-01-01T00:00:00Z"))
        rows = [row for row in self.rows[kind][::-1] if after <= datetime.fromisoformat(row["created_at"]) <= before]
        rows = [row for row in rows if query.get("source_branch") in (None, row.get("source_branch"))]
        size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        return rows[(page - 1) * size : page * size]
