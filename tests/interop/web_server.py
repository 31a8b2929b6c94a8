"""A web server on loopback that serves a folder, plays the Hub, misbehaves on request, and counts what it sends."""

import contextlib
import hashlib
import json
import os
import re
import threading
import time
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlsplit


@dataclass
class Request:
    target: str
    range: str | None
    authorization: str | None
    time: float


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, request, address, server):
        with server.lock:
            server.connections += 1
        super().__init__(request, address, server, directory=server.folder)

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self):
        server = self.server
        with server.lock:
            self.number = len(server.requests)
            request = Request(self.path, self.headers["Range"], self.headers["Authorization"], time.monotonic())
            server.requests.append(request)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        time.sleep(server.latency)
        with server.lock:
            server.in_flight -= 1
        if not server.fault(self):
            server.answer(self)

    def do_HEAD(self):
        self.do_GET()

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def send_file(self, path=None, ranges=True, most=None, cut=None, **headers):
        """`most` shortens the range honestly, and `cut` hangs up after that many bytes."""
        path = Path(path or self.translate_path(self.path))
        if path.is_dir():
            return super().do_GET() or True
        if not path.exists():
            return self.reply(404)
        status = path.stat()
        begin, end = 0, status.st_size
        headers = {"ETag": f'"{status.st_mtime_ns}"', **headers}
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "") if ranges else None
        if asked:
            begin = int(asked[1])
            if begin >= end:
                return self.reply(416, Content_Range=f"bytes */{end}")
            end = min(end, int(asked[2]) + 1, begin + (most or end))
            headers.setdefault("Content_Range", f"bytes {begin}-{end - 1}/{status.st_size}")
        self.reply(206 if asked else 200, **{"Content_Length": end - begin, **headers})
        if self.command == "HEAD":
            return True
        count = min(end - begin, cut or end)
        self.close_connection = count < end - begin or headers.get("Content_Length", 0) is None
        with self.server.lock:
            self.server.sent += count
        with path.open("rb") as file:
            if count > 0:
                self.connection.sendfile(file, begin, count)
        return True


class Server(ThreadingHTTPServer):
    """`fault` sees each request first, and returns whether it has answered."""

    request_queue_size = 64

    def __init__(self, folder, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.folder = os.path.abspath(folder)
        self.lock = threading.Lock()
        self.fault = lambda _: False
        self.latency = 0.0
        self.in_flight = 0
        self.forget()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def forget(self):
        self.requests = []
        self.sent = self.connections = self.most_in_flight = 0

    def answer(self, handler):
        handler.send_file()


class Hub(Server):
    """Its one repository, owner/repo, has a subfolder for each commit. Weights are redirected to `store`.

    A signed address names the range that it was fetched with, so that a store can hold its user to that.
    """

    def __init__(self, folder, store):
        super().__init__(folder)
        self.store = store
        self.branches = {}
        self.token = None
        self.has_api = True
        self.has_tree = True
        self.most_siblings = None
        self.page_size = 1000
        self.page_origin = self.url

    def answer(self, handler):
        path = urlsplit(handler.path).path
        info = re.fullmatch(r"/api/models/owner/repo/revision/([^/]+)", path)
        tree = re.fullmatch(r"/api/models/owner/repo/tree/([^/]+)/?(.*)", path)
        download = re.fullmatch(r"/owner/repo/resolve/([^/]+)/(.+)", path)
        if ((info or tree) and not self.has_api) or (tree and not self.has_tree):
            return handler.reply(404)
        if not (info or tree or download):
            return handler.reply(401, X_Error_Code="RepoNotFound")
        if download and self.token and handler.headers["Authorization"] != f"Bearer {self.token}":
            return handler.reply(401, X_Error_Code="GatedRepo", X_Error_Message=handler.headers["Authorization"])
        revision = unquote((info or tree or download)[1])
        commit = self.branches.get(revision, revision)
        snapshot = Path(self.folder, commit)
        if not snapshot.is_dir():
            return handler.reply(404, X_Error_Code="RevisionNotFound")
        if info:
            names = sorted(str(file.relative_to(snapshot)) for file in snapshot.rglob("*") if file.is_file())
            siblings = [{"rfilename": name} for name in names[: self.most_siblings]]
            return handler.reply(200, json.dumps({"id": "owner/repo", "sha": commit, "siblings": siblings}).encode())
        if tree:
            return self.send_page(handler, snapshot, snapshot / unquote(tree[2]))
        return self.resolve(handler, commit, unquote(download[2]))

    def send_page(self, handler, snapshot, folder):
        if not folder.is_dir():
            return handler.reply(404, X_Error_Code="EntryNotFound")
        address = urlsplit(handler.path)
        query = parse_qs(address.query)
        paths = sorted(folder.rglob("*") if query["recursive"][0].lower() == "true" else folder.iterdir())
        start = int(query.get("cursor", [0])[0])
        end = start + self.page_size
        page = [{"path": str(path.relative_to(snapshot)), **tree_entry(path)} for path in paths[start:end]]
        following = f'<{self.page_origin}{address.path}?recursive=true&cursor={end}>; rel="next"'
        return handler.reply(200, json.dumps(page).encode(), Link=following if end < len(paths) else None)

    def resolve(self, handler, commit, name):
        path = Path(self.folder, commit, name)
        if not path.is_file():
            return handler.reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        entry = tree_entry(path)
        if "lfs" not in entry:
            return handler.send_file(path, X_Repo_Commit=commit, ETag=f'"{entry["oid"]}"')
        signed = f"{self.store.url}/{commit}/{quote(name)}?Signature=s3cret&range={handler.headers['Range'] or ''}"
        linked = {"X_Linked_Etag": f'"{entry["lfs"]["oid"]}"', "X_Linked_Size": entry["size"]}
        return handler.reply(302, Location=signed, X_Repo_Commit=commit, **linked)


def tree_entry(path):
    """How the Hub lists a file or folder."""
    if path.is_dir():
        return {"type": "directory", "oid": "0" * 40, "size": 0}
    content = path.read_bytes()
    entry = {"type": "file", "size": len(content)}
    if path.suffix == ".safetensors":
        entry["lfs"] = {"oid": hashlib.sha256(content).hexdigest(), "size": len(content), "pointerSize": 130}
        content = json.dumps(entry["lfs"]).encode()
    return entry | {"oid": hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()}
