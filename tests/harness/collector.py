"""A stand-in for the OpenTelemetry Collector's OTLP receiver, by the rules of its HTTP handler."""
import gzip

from harness import otlp, wire
from harness.stand_in import NOT_FOUND, Answer, Request, StandIn

PROTOBUF = "application/x-protobuf"
BODY_MAX = 20 << 20
INVALID_ARGUMENT, UNAVAILABLE = 3, 14


def failure(status: int, code: int, message: str) -> Answer:
    """With a google.rpc.Status."""
    return Answer(status, wire.field(1, code) + wire.field(2, message.encode()), PROTOBUF)


def partial_success(rejected: int, message: str) -> Answer:
    """The Collector never says this, but the protocol lets a receiver."""
    return Answer(200, wire.field(1, wire.field(1, rejected) + wire.field(2, message.encode())),
                  PROTOBUF)


def inflated(request: Request) -> bytes:
    is_gzipped = request.headers["Content-Encoding"] == "gzip"
    return gzip.decompress(request.body) if is_gzipped else request.body


class Collector(StandIn):
    """While `down`, its exporter's queue is full."""

    def __init__(self, certificate: str | None = None) -> None:
        otlp.descriptors()
        self.stored: list[otlp.Profile] = []
        self.down = False
        super().__init__(certificate)

    def answer(self, request: Request) -> Answer:
        if request.path != "/v1development/profiles":
            return NOT_FOUND
        if request.headers.get_content_type() != PROTOBUF:
            return Answer(415, b"415 unsupported media type")
        body = inflated(request)
        if len(body) > BODY_MAX:
            return failure(400, INVALID_ARGUMENT, "http: request body too large")
        try:
            profiles = otlp.decode(body)
        except AssertionError as error:
            return failure(400, INVALID_ARGUMENT, str(error))
        if self.down:
            return failure(503, UNAVAILABLE, "sending queue is full")
        self.stored += profiles
        return Answer(200, b"", PROTOBUF)
