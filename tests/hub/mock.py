"""A Hub on the loopback address, with the routes that huggingface_hub's source calls.

As on the real one, weights go through Git LFS, a stranger cannot tell a private repository from a
missing one, and a commit on a stale parent is refused. It has no Xet storage.
"""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml

TOKEN, USER = "hf_test", "acme"
REPO = r"(?P<name>[\w.-]+/[\w.-]+?)"


class Refusal(Exception):
    def __init__(self, status, message, code=None, **fields):
        headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
        self.answer = status, {"error": message, **fields}, headers


@dataclass
class Repository:
    private: bool
    commits: dict = field(default_factory=dict)
    branches: dict = field(default_factory=dict)
    messages: list = field(default_factory=list)

    def commit(self, files, branch="main", message="by hand"):
        sha = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[sha], self.branches[branch] = files, sha
        self.messages.append(message)
        return sha

    def resolve(self, revision):
        if (sha := self.branches.get(revision, revision)) not in self.commits:
            raise Refusal(404, f"Invalid rev id: {revision}", "RevisionNotFound")
        return sha

    @property
    def files(self):
        return self.commits[self.branches["main"]]


def is_large(path):
    return path.endswith((".safetensors", ".onnx"))


def oid(path, content):
    """The LFS id of a large file, and git's id of any other."""
    if is_large(path):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reset()

    def reset(self):
        self.repositories, self.objects, self.requests = {}, {}, []
        # Called with each request's method and path. It may raise a `Refusal`, or hang up.
        self.before = lambda method, path: None

    def create(self, name, files=None, private=False):
        self.repositories[name] = repository = Repository(private)
        repository.commit({".gitattributes": b"*.safetensors filter=lfs\n"} | (files or {}))
        return repository


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        self.server.requests.append((self.command, path))
        try:
            self.server.before(self.command, path)
            status, content, headers = self.route(path)
        except Refusal as refusal:
            status, content, headers = refusal.answer
        except ConnectionError:
            return
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def route(self, path):
        for methods, pattern, handler in (
            ("POST", "/api/repos/create", self.create),
            ("POST", "/api/validate-yaml", self.validate),
            ("GET", f"/api/models/{REPO}(/revision/(?P<revision>[^/]+))?", self.info),
            ("GET", f"/api/models/{REPO}/tree/(?P<revision>[^/]+)", self.tree),
            ("POST", f"/api/models/{REPO}/branch/(?P<branch>[^/]+)", self.branch),
            ("POST", f"/api/models/{REPO}/preupload/(?P<revision>[^/]+)", self.preupload),
            ("POST", f"/api/models/{REPO}/commit/(?P<branch>[^/]+)", self.commit),
            ("POST", f"/{REPO}.git/info/lfs/objects/batch", self.lfs_batch),
            ("PUT", r"/lfs/(?P<digest>\w+)", self.lfs_upload),
            ("GET HEAD", f"/{REPO}/resolve/(?P<revision>[^/]+)/(?P<path>.+)", self.file),
        ):
            if self.command in methods and (match := re.fullmatch(pattern, path)):
                return handler(**{k: unquote(v) for k, v in match.groupdict().items() if v})
        raise Refusal(404, f"No route for {self.command} {path}")

    @property
    def is_logged_in(self):
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def readable(self, name):
        repository = self.server.repositories.get(name)
        if repository is None or (repository.private and not self.is_logged_in):
            raise Refusal(404 if self.is_logged_in else 401, "Repository not found", "RepoNotFound")
        return repository

    def check_may_write(self, name):
        if not self.is_logged_in:
            raise Refusal(401, "Invalid username or password.")
        if not name.startswith(f"{USER}/"):
            raise Refusal(403, "You don't have the rights to write under this namespace")

    def writable(self, name):
        self.check_may_write(name)
        return self.readable(name)

    def create(self):
        wanted = json.loads(self.body)
        name = f"{wanted['organization']}/{wanted['name']}"
        self.check_may_write(name)
        url = f"{self.server.url}/{name}"
        if name in self.server.repositories:
            raise Refusal(409, "You already created this model repo", url=url)
        private = wanted.get("private") or wanted.get("visibility") == "private"
        self.server.create(name, private=private)
        return 200, {"url": url}, {}

    def validate(self):
        if header := re.match("---\n(.*?)\n---", json.loads(self.body)["content"], re.DOTALL):
            yaml.safe_load(header[1])
        return 200, {"errors": [], "warnings": []}, {}

    def info(self, name, revision="main"):
        repository = self.readable(name)
        sha = repository.resolve(revision)
        siblings = [{"rfilename": path} for path in repository.commits[sha]]
        found = {"id": name, "sha": sha, "private": repository.private, "siblings": siblings}
        return 200, found, {}

    def tree(self, name, revision):
        repository = self.readable(name)
        files = repository.commits[repository.resolve(revision)].items()
        listed = [{"type": "file", "path": k, "size": len(v), "oid": oid(k, v)} for k, v in files]
        return 200, listed, {}

    def file(self, name, revision, path):
        repository = self.readable(name)
        sha = repository.resolve(revision)
        if (content := repository.commits[sha].get(path)) is None:
            return 404, b"", {"X-Repo-Commit": sha, "X-Error-Code": "EntryNotFound"}
        return 200, content, {"X-Repo-Commit": sha, "ETag": f'"{oid(path, content)}"'}

    def branch(self, name, branch):
        repository = self.writable(name)
        if branch in repository.branches:
            raise Refusal(409, f"Reference already exists: {branch}")
        repository.branches[branch] = repository.branches["main"]
        return 200, {}, {}

    def preupload(self, name, revision):
        repository = self.writable(name)
        # The client quotes the revision twice on its way here.
        files = repository.commits[repository.resolve(unquote(revision))]
        modes = [
            {"path": path, "uploadMode": "lfs" if is_large(path) else "regular"}
            | {"shouldIgnore": False, "oid": oid(path, files[path]) if path in files else None}
            for path in (file["path"] for file in json.loads(self.body)["files"])
        ]
        return 200, {"files": modes}, {}

    def lfs_batch(self, name):
        self.writable(name)
        objects = json.loads(self.body)["objects"]
        for each in objects:
            if each["oid"] not in self.server.objects:
                each["actions"] = {"upload": {"href": f"{self.server.url}/lfs/{each['oid']}"}}
        return 200, {"transfer": "basic", "objects": objects}, {}

    def lfs_upload(self, digest):
        if hashlib.sha256(self.body).hexdigest() != digest:
            raise Refusal(400, "The content does not match its id")
        self.server.objects[digest] = self.body
        return 200, b"", {}

    def commit(self, name, branch):
        repository = self.writable(name)
        parent = repository.resolve(branch)
        files, (header, *changes) = dict(repository.commits[parent]), self.body.splitlines()
        header = json.loads(header)["value"]
        if header.get("parentCommit", parent) != parent:
            raise Refusal(412, "A commit has happened since. Please refresh and try again.")
        for kind, value in (json.loads(change).values() for change in changes):
            if kind == "deletedFile":
                del files[value["path"]]
            elif kind == "lfsFile":
                files[value["path"]] = self.server.objects[value["oid"]]
            else:
                files[value["path"]] = base64.b64decode(value["content"])
        sha = repository.commit(files, branch, header["summary"])
        return 200, {"commitOid": sha, "commitUrl": f"{self.server.url}/{name}/commit/{sha}"}, {}

    def log_message(self, *_):
        pass
