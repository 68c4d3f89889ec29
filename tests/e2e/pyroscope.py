"""A stand-in for Grafana Pyroscope's /ingest, on the loopback interface.

Its rules are those of the server's ingest handler, label parser and validation, at their default
limits. It stores nothing but the requests.
"""
import gzip
import http.server
import re
import ssl
import threading
import time
import urllib.parse
from dataclasses import dataclass, field
from pathlib import Path

import readers
import support

HANG = "hang"


@dataclass
class Request:
    arrived: float
    headers: object
    body: bytes
    status: int = 0
    service: str = ""
    labels: dict = field(default_factory=dict)

    def pprof(self, *options):
        Path("pushed.pb.gz").write_bytes(self.body)
        return readers.pprof("pushed.pb.gz", *options)


def _parse_name(request, name):
    """SERVICE{KEY=VALUE,...}, in which nothing can be escaped."""
    found = re.fullmatch(r"([-./\w]+)\{((?:[.\w]+=[^,}]*[,}])*)", name, re.ASCII)
    if found:
        request.service = found[1]
        request.labels = dict(re.findall(r"([.\w]+)=([^,}]*)[,}]", found[2], re.ASCII))
    return found


def _is_valid_profile(request):
    data = gzip.decompress(request.body)
    profile = readers.decode_message(data)
    samples, texts, (start_ns,) = profile[2], profile[6], profile[9]
    kinds = [texts[readers.decode_message(each)[1][0]].decode() for each in profile[1]]
    sample_labels = max(len(readers.decode_message(sample)[3]) for sample in samples)
    return (len(data) <= 2_000_000 and len(samples) <= 16000
            and kinds and not any("-" in kind for kind in kinds)
            and all(text.decode(errors="ignore").encode() == text for text in texts)
            and -600 < time.time() - start_ns / 1e9 < 3600
            # The server adds four labels, and makes those of a sample part of the series.
            and len(request.labels) + 4 + sample_labels <= 30
            and all(len(value.encode()) <= 2048 for value in request.labels.values()))


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *arguments):
        pass

    def judge(self, request):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        if url.path != "/ingest":
            return 404
        if not _parse_name(request, query.get("name", "")):
            return 400
        if self.server.authorization not in (None, self.headers["Authorization"]):
            return 401
        in_order = int(query["from"]) <= int(query["until"])
        sound = query["format"] == "pprof" and in_order and _is_valid_profile(request)
        return 200 if sound else 422

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = Request(time.monotonic(), self.headers, body)
        request.status, headers, text = self.judge(request), {}, b""
        if self.server.script:
            request.status, headers, text = self.server.script.pop(0)
        self.server.requests.append(request)
        if request.status == HANG:
            self.rfile.read()
            self.close_connection = True
            return
        self.send_response(request.status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)


class Pyroscope(http.server.ThreadingHTTPServer):
    """`script` is the answers to give first, each as a status or HANG, headers and a text."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.script, self.authorization = [], [], None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def wait_for(self, count):
        support.wait_for(lambda: len(self.requests) >= count, f"{count} requests")
        return self.requests[:count]
