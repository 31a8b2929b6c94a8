"""A web server on loopback that serves a folder, plays the Hub, misbehaves on request, and counts what it sends."""

import contextlib
import json
import os
import re
import threading
import time
from dataclasses import dataclass
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit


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

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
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
    """Its one repository, owner/repo, has a subfolder for each commit. Weights are redirected to `store`."""

    def __init__(self, folder, store):
        super().__init__(folder)
        self.store = store
        self.branches = {}
        self.token = None
        self.has_api = True

    def answer(self, handler):
        path = urlsplit(handler.path).path
        api = re.fullmatch(r"/api/models/owner/repo/revision/([^/]+)", path)
        download = re.fullmatch(r"/owner/repo/resolve/([^/]+)/(.+)", path)
        if api and not self.has_api:
            return handler.reply(404)
        if not (api or download):
            return handler.reply(401, X_Error_Code="RepoNotFound")
        if download and self.token and handler.headers["Authorization"] != f"Bearer {self.token}":
            return handler.reply(401, X_Error_Code="GatedRepo", X_Error_Message=handler.headers["Authorization"])
        revision = unquote((api or download)[1])
        commit = self.branches.get(revision, revision)
        snapshot = Path(self.folder, commit)
        if not snapshot.is_dir():
            return handler.reply(404, X_Error_Code="RevisionNotFound")
        if api:
            names = [str(file.relative_to(snapshot)) for file in snapshot.rglob("*") if file.is_file()]
            return handler.reply(
                200, json.dumps({"sha": commit, "siblings": [{"rfilename": n} for n in names]}).encode()
            )
        name = unquote(download[2])
        if not (snapshot / name).is_file():
            return handler.reply(404, X_Error_Code="EntryNotFound")
        if not name.endswith(".safetensors"):
            return handler.send_file(snapshot / name, X_Repo_Commit=commit)
        return handler.reply(
            302, Location=f"{self.store.url}/{commit}/{quote(name)}?Signature=s3cret", X_Repo_Commit=commit
        )
