"""A Hugging Face hub on this machine, with as much of the protocol as downloads need."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    """Serves the folders under `server.root` as repositories. Files that match `server.gated` are refused."""

    def do_GET(self):
        found = re.match(r"(/api/models)?/([^/?]+/[^/?]+)/?(\w*)/?[^/?]*/?([^?]*)", self.path)
        is_api, folder, action, name = found[1], self.server.root / found[2], found[3], found[4]
        files = {str(x.relative_to(folder)): x.read_bytes() for x in sorted(folder.rglob("*")) if x.is_file()}
        commit = hashlib.sha1(b"".join(files.values())).hexdigest()
        if not files:
            self.answer(401, {"X-Error-Code": "RepoNotFound"})
        elif is_api:
            tree = [{"type": "file", "path": path, "size": len(x), "oid": tag_of(x)} for path, x in files.items()]
            self.answer(200, {}, json.dumps(tree if action == "tree" else {"id": found[2], "sha": commit}).encode())
        elif self.server.gated and Path(name).match(self.server.gated):
            self.answer(401, {"X-Error-Code": "GatedRepo"})
        elif name in files:
            self.answer(200, {"X-Repo-Commit": commit, "ETag": tag_of(files[name])}, files[name])
        else:
            self.answer(404, {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})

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


@contextmanager
def serving(root):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.root, server.gated = root, None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
