"""A stand-in for the Hugging Face Hub on the loopback interface."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path, repos = urlsplit(self.path).path, self.server.repos
        if path == "/api/repos/create":
            name = "{organization}/{name}".format(**json.loads(body))
            repos.setdefault(name, {"main": {}})
            return self.reply({"url": f"{self.server.url}/{name}"})
        if path == "/api/validate-yaml":
            return self.reply({})
        name, action, revision = re.fullmatch(r"/api/models/([^/]+/[^/]+)/([\w-]+)/(.+)", path).groups()
        files = repos[name].setdefault(revision, dict(repos[name]["main"]))
        if action == "preupload":
            listed = json.loads(body)["files"]
            return self.reply({"files": [file | {"uploadMode": "regular", "shouldIgnore": False} for file in listed]})
        if action == "commit":
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
        self.reply({"commitUrl": f"{self.server.url}/{name}/commit/{commit(files)}", "commitOid": commit(files)})

    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        match = re.fullmatch(r"(?:/api/models)?/([^/]+/[^/]+)(?:/(resolve|tree|revision)/([^/]+)/?(.*))?", path)
        if match is None or match[1] not in self.server.repos:
            return self.reply({}, 404, {"X-Error-Code": "RepoNotFound"})
        name, action, revision, file = match.groups()
        branches = self.server.repos[name]
        files = (branches | {commit(files): files for files in branches.values()}).get(revision or "main")
        if files is None:
            self.reply({}, 404, {"X-Error-Code": "RevisionNotFound"})
        elif action in (None, "revision"):
            self.reply({"id": name, "sha": commit(files), "siblings": [{"rfilename": path} for path in files]})
        elif action == "tree" and (below := [path for path in files if path.startswith(file)]):
            self.reply([{"type": "file", "path": p, "size": len(files[p]), "oid": digest(files[p])} for p in below])
        elif file in files:
            self.reply(files[file], 200, {"ETag": f'"{digest(files[file])}"', "X-Repo-Commit": commit(files)})
        else:
            self.reply({}, 404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit(files)})

    do_HEAD = do_GET

    def reply(self, content, status=200, headers=None):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


def digest(content):
    return hashlib.sha1(content).hexdigest()


def commit(files):
    return digest(repr(sorted((path, digest(content)) for path, content in files.items())).encode())


@contextmanager
def serve():
    """A server with its `url`, and `repos` as {name: {branch: {path: bytes}}}."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.repos, server.url = {}, f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
