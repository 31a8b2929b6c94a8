"""An S3 server on loopback that keeps its objects in memory, enforces S3's documented rules, and misbehaves on request.

It checks each signature as the specification of Signature Version 4 computes it, whatever order the client chose.
"""

import base64
import contextlib
import hashlib
import hmac
import itertools
import os
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit
from xml.etree import ElementTree as ET
from xml.sax.saxutils import escape

KEY_ID, SECRET = "AKIATESTKEYID", "test/secret+key=never-shown"
LEAST_PART = 5 << 20


def own_environment(home, endpoint):
    """The environment for a command that must reach no other server, and read none of the user's AWS files."""
    kept = {name: value for name, value in os.environ.items() if not re.match(r"(?i)aws_|rclone_|\w*_proxy$", name)}
    return kept | {
        "HOME": str(home),
        "AWS_CONFIG_FILE": f"{home}/aws-config",
        "AWS_SHARED_CREDENTIALS_FILE": f"{home}/aws-credentials",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET,
    }


def element(name, *children, **members):
    text = "".join(children) + "".join(f"<{key}>{escape(str(value))}</{key}>" for key, value in members.items())
    return f"<{name}>{text}</{name}>"


@dataclass
class Object:
    data: bytes
    headers: dict = field(default_factory=dict)
    modified: float = field(default_factory=time.time)

    def __post_init__(self):
        self.etag = f'"{hashlib.md5(self.data).hexdigest()}"'


class RefusalError(Exception):
    """Takes the arguments of Handler.refuse."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    is_muted = False

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def serve(self):
        server = self.server
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.bucket, _, self.key = unquote(url.path)[1:].partition("/")
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.action = self.name_action()
        with server.lock:
            server.log.append((self.action, self.key))
            server.in_flight += 1
            server.most_in_flight[self.action] = max(server.most_in_flight.get(self.action, 0), server.in_flight)
        time.sleep(server.latency)
        with server.lock:
            server.in_flight -= 1
        if not server.fault(self):
            self.answer()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def name_action(self):
        if "uploadId" in self.query:
            return {"PUT": "part", "POST": "complete", "DELETE": "abort"}[self.command]
        if "x-amz-copy-source" in self.headers:
            return "copy"
        return "list" if "list-type" in self.query else "create" if "uploads" in self.query else self.command.lower()

    def answer(self):
        try:
            self.check_signature()
            if self.bucket != "bucket":
                raise RefusalError(404, "NoSuchBucket")
            if (digest := self.headers["Content-MD5"]) and base64.b64decode(digest) != hashlib.md5(self.body).digest():
                raise RefusalError(400, "BadDigest")
            with self.server.lock:
                outcome = getattr(self, f"on_{self.action}")()
        except RefusalError as refusal:
            return self.refuse(*refusal.args)
        return self.reply(*outcome)

    def reply(self, status, body=b"", headers=None):
        if self.is_muted:
            return self.hang_up()
        body = b'<?xml version="1.0" encoding="UTF-8"?>\n' + body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def refuse(self, status, code, headers=None):
        """As S3's own do, the message repeats what was sent."""
        return self.reply(status, element("Error", Code=code, Message=f"{SECRET} {self.headers}"), headers)

    def hang_up(self):
        self.close_connection = True
        return True

    def lose_answer(self):
        self.is_muted = True
        return self.answer()

    def check_signature(self):
        server = self.server
        pattern = r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)"
        found = re.fullmatch(pattern, self.headers["Authorization"] or "")
        if not found:
            if server.is_public and self.command in ("GET", "HEAD"):
                return
            raise RefusalError(403, "AccessDenied")
        key_id, scope, names, signature = found.groups()
        names = sorted(names.split(";"))
        if scope.split("/")[1] != server.region:
            raise RefusalError(400, "AuthorizationHeaderMalformed", {"x-amz-bucket-region": server.region})
        if key_id not in server.accounts:
            raise RefusalError(403, "InvalidAccessKeyId")
        secret, token = server.accounts[key_id]
        if self.headers["x-amz-security-token"] != token:
            raise RefusalError(400, "ExpiredToken")
        if any(name.lower().startswith("x-amz-") and name.lower() not in names for name in self.headers):
            raise RefusalError(403, "AccessDenied")
        payload = self.headers["x-amz-content-sha256"]
        if payload not in ("UNSIGNED-PAYLOAD", hashlib.sha256(self.body).hexdigest()):
            raise RefusalError(400, "XAmzContentSHA256Mismatch")
        canonical = [
            self.command,
            quote(unquote(urlsplit(self.path).path)),
            "&".join(f"{name}={quote(value, safe='')}" for name, value in sorted(self.query.items())),
            "".join(f"{name}:{' '.join(self.headers[name].split())}\n" for name in names),
            ";".join(names),
            payload,
        ]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        key = f"AWS4{secret}".encode()
        for step in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{self.headers['x-amz-date']}\n{scope}\n{digest}"]:
            key = hmac.digest(key, step.encode(), "sha256")
        if key.hex() != signature:
            raise RefusalError(403, "SignatureDoesNotMatch")
        server.signers.add(key_id)

    def stored(self, key):
        if key not in self.server.objects:
            raise RefusalError(404, "NoSuchKey")
        return self.server.objects[key]

    def check_conditions(self):
        if self.headers["If-None-Match"] == "*" and self.key in self.server.objects:
            raise RefusalError(412, "PreconditionFailed")
        if self.headers["If-Match"] and self.headers["If-Match"] != self.stored(self.key).etag:
            raise RefusalError(412, "PreconditionFailed")

    def metadata(self):
        return {name: value for name, value in self.headers.items() if re.match("(?i)x-amz-meta-|content-type", name)}

    def copy_source(self):
        return self.stored(unquote(self.headers["x-amz-copy-source"]).removeprefix("/bucket/"))

    def upload(self):
        if self.query["uploadId"] not in self.server.uploads:
            raise RefusalError(404, "NoSuchUpload")
        return self.server.uploads[self.query["uploadId"]]

    def on_get(self):
        found = self.stored(self.key)
        headers = {"ETag": found.etag, "Last-Modified": self.date_time_string(found.modified), **found.headers}
        if not self.headers["Range"]:
            return 200, found.data, headers
        first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
        if first >= len(found.data):
            raise RefusalError(416, "InvalidRange")
        data = found.data[first : last + 1]
        return 206, data, headers | {"Content-Range": f"bytes {first}-{first + len(data) - 1}/{len(found.data)}"}

    on_head = on_get

    def on_list(self):
        prefix, objects = self.query["prefix"], self.server.objects
        pattern = re.escape(prefix) + ("[^/]*/?" if "delimiter" in self.query else ".*")
        names = sorted({found[0] for key in objects if (found := re.match(pattern, key, re.DOTALL))})
        after = base64.b64decode(self.query.get("continuation-token", "")).decode()
        names = [name for name in names if name > after]
        page = names[: self.server.page_size]
        entries = [
            element("CommonPrefixes", Prefix=quote_plus(name, safe="/"))
            if name.endswith("/") and name != prefix
            else element(
                "Contents", Key=quote_plus(name, safe="/"), ETag=objects[name].etag, Size=len(objects[name].data)
            )
            for name in page
        ]
        more = {"NextContinuationToken": base64.b64encode(page[-1].encode()).decode()} if page != names else {}
        return 200, element(
            "ListBucketResult", *entries, EncodingType="url", IsTruncated=str(bool(more)).lower(), **more
        )

    def on_put(self):
        self.check_conditions()
        self.server.objects[self.key] = Object(self.body, self.metadata())
        return 200, b"", {"ETag": self.server.objects[self.key].etag}

    def on_copy(self):
        source = self.copy_source()
        self.server.objects[self.key] = Object(source.data, source.headers)
        return 200, element("CopyObjectResult", ETag=source.etag)

    def on_delete(self):
        self.check_conditions()
        self.server.objects.pop(self.key, None)
        return (204,)

    def on_create(self):
        upload_id = f"id/{next(self.server.numbers)}+=="
        self.server.uploads[upload_id] = {"headers": self.metadata()}
        return 200, element("InitiateMultipartUploadResult", UploadId=upload_id)

    def on_part(self):
        if "x-amz-copy-source" not in self.headers:
            part = self.upload()[int(self.query["partNumber"])] = Object(self.body)
            return 200, b"", {"ETag": part.etag}
        first, last = map(int, re.findall(r"\d+", self.headers["x-amz-copy-source-range"]))
        part = self.upload()[int(self.query["partNumber"])] = Object(self.copy_source().data[first : last + 1])
        return 200, element("CopyPartResult", ETag=part.etag)

    def on_complete(self):
        upload = self.upload()
        listed = [(int(part[0].text), part[1].text) for part in ET.fromstring(self.body)]
        if listed != sorted(listed) or any(upload[number].etag != etag for number, etag in listed):
            raise RefusalError(400, "InvalidPart")
        if any(len(upload[number].data) < LEAST_PART for number, _ in listed[:-1]):
            raise RefusalError(400, "EntityTooSmall")
        self.check_conditions()
        made = Object(b"".join(upload[number].data for number, _ in listed), upload["headers"])
        self.server.objects[self.key] = made
        del self.server.uploads[self.query["uploadId"]]
        # S3 sends white space while it works.
        return 200, b' \n <?xml version="1.0"?>' + element("CompleteMultipartUploadResult", ETag=made.etag).encode()

    def on_abort(self):
        self.upload()
        del self.server.uploads[self.query["uploadId"]]
        return (204,)


class Server(ThreadingHTTPServer):
    """Has one bucket, called "bucket". `fault` sees each request first, and returns true if it has dealt with it."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.lock = threading.RLock()
        self.objects, self.uploads, self.log, self.signers = {}, {}, [], set()
        self.numbers = itertools.count()
        self.accounts = {KEY_ID: (SECRET, None)}
        self.region, self.is_public, self.page_size = "us-east-1", False, 1000
        self.latency, self.in_flight, self.most_in_flight = 0, 0, {}
        self.fault = lambda _: False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def put_folder(self, folder, prefix):
        for path in folder.rglob("*"):
            if path.is_file():
                self.objects[f"{prefix}{path.relative_to(folder)}"] = Object(path.read_bytes())

    def contents(self, prefix=""):
        with self.lock:
            return {key.removeprefix(prefix): one.data for key, one in self.objects.items() if key.startswith(prefix)}

    def keys_of(self, *actions):
        return [key for action, key in self.log if action in actions]
