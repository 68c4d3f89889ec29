"""What the stand-ins for profile servers share: HTTP on the loopback interface."""
import http.server
import ssl
import threading
import time
from dataclasses import dataclass, field
from email.message import Message
from typing import Any

HANG = 0


@dataclass
class Answer:
    status: int  # or HANG
    body: bytes = b""
    content_type: str = "text/plain; charset=utf-8"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    arrived: float
    path: str
    query: str
    headers: Message
    body: bytes
    status: int = 0


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "StandIn"

    def log_message(self, format: str, *arguments: Any) -> None:
        pass

    def do_POST(self) -> None:
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers["Content-Length"]))
        answer = self.server.take(Request(time.monotonic(), path, query, self.headers, body))
        if answer.status == HANG:
            self.rfile.read()
            self.close_connection = True
            return
        self.send_response(answer.status)
        for name, value in {"Content-Length": str(len(answer.body)),
                            "Content-Type": answer.content_type, **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)


class StandIn(http.server.ThreadingHTTPServer):
    """`script` and `authorization` are a proxy in front of it: the first is answers to give."""

    def __init__(self, certificate: str | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests: list[Request] = []
        self.script: list[Answer] = []
        self.authorization: str | None = None
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, request: Request) -> Answer:
        raise NotImplementedError

    def take(self, request: Request) -> Answer:
        if self.script:
            answer = self.script.pop(0)
        elif self.authorization not in (None, request.headers["Authorization"]):
            answer = Answer(401)
        else:
            answer = self.answer(request)
        request.status = answer.status
        self.requests.append(request)
        return answer


NOT_FOUND = Answer(404, b"404 page not found\n")
