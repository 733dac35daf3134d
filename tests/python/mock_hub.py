"""A Hugging Face hub on this machine, with as much of the protocol as downloads need."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    """Serves the folders under `server.root` as repositories. Files that match `server.gated` are refused.

    The folder OWNER/NAME is a repository's main branch, and OWNER/NAME@REVISION is another branch or a tag. A commit is
    served for as long as the server runs. `server.requests` lists the paths that were asked for.
    """

    def do_GET(self):
        self.server.requests.append(self.path)
        found = re.match(r"(/api/models)?/([^/?]+/[^/?]+)/?(\w*)/?([^/?]*)/?([^?]*)", self.path)
        is_api, repository, action, revision, name = found.groups()
        refs = self.refs_of(repository)
        commit = refs.get(unquote(revision) or "main", revision)
        files = self.server.commits.get((repository, commit))
        if not refs:
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
        elif files is None:
            self.answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif is_api:
            tree = [{"type": "file", "path": path, "size": len(x), "oid": tag_of(x)} for path, x in files.items()]
            branches = [{"name": ref, "ref": f"refs/heads/{ref}", "targetCommit": x} for ref, x in refs.items()]
            bodies = {"tree": tree, "refs": {"branches": branches, "tags": [], "converts": []}}
            self.answer(200, {}, json.dumps(bodies.get(action, {"id": repository, "sha": commit})).encode())
        elif self.server.gated and Path(name).match(self.server.gated):
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        elif name in files:
            self.answer(200, {"X-Repo-Commit": commit, "ETag": tag_of(files[name])}, files[name])
        else:
            self.answer(404, {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})

    def refs_of(self, repository):
        """Commits what the repository's folders now hold, and returns each branch's commit."""
        refs = {}
        for folder in [*self.server.root.glob(repository), *sorted(self.server.root.glob(repository + "@*"))]:
            files = files_in(folder)
            refs[unquote(folder.name.partition("@")[2]) or "main"] = commit = commit_of(files)
            self.server.commits[repository, commit] = files
        return refs

    def do_HEAD(self):
        self.do_GET()

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    def log_message(self, *details):
        pass


def tag_of(content):
    return hashlib.sha1(content).hexdigest()


def files_in(folder):
    return {str(x.relative_to(folder)): x.read_bytes() for x in sorted(folder.rglob("*")) if x.is_file()}


def commit_of(files):
    return tag_of(b"".join(files.values()))


@contextmanager
def serving(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.gated, server.commits, server.requests = root, None, {}, []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
