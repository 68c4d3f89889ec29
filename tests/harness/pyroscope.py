"""A stand-in for Grafana Pyroscope 2: push.v1, /ingest and OTLP over HTTP.

Its rules are those of the server's three handlers, its distributor and its validation, at their
default limits. As there, each series of a request is stored or fails by itself, the answer tells
of one failure, and a profile with the labels and the time of another is a copy.
"""
import gzip
import json
import re
import time
import urllib.parse
from dataclasses import dataclass

from harness import collector, otlp, wire
from harness.stand_in import NOT_FOUND, Answer, Request, StandIn

PUSH, INGEST, OTLP = "/push.v1.PusherService/Push", "/ingest", "/v1development/profiles"
STATUS_OF_CODE = {"invalid_argument": 400, "resource_exhausted": 429, "unknown": 500,
                  "unavailable": 503}


@dataclass
class Series:
    pairs: list[tuple[str, str]]
    time_ns: int
    size: int  # uncompressed
    sample_count: int
    sample_labels: int  # the most of a sample
    totals: dict[str, int]  # by "TYPE:UNIT:PERIOD_TYPE:PERIOD_UNIT"
    pprof: bytes = b""

    @property
    def labels(self) -> dict[str, str]:
        return dict(self.pairs)

    @property
    def types(self) -> dict[str, int]:
        """The totals by the names that queries choose them by."""
        return {f"{self.labels['__name__']}:{kind}": total for kind, total in self.totals.items()}


class Failure(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code, self.message = code, message

    def wrapped(self) -> str:
        return f"push series with index 0 and id  failed: {self}"


def _json_error(status: int, code: str, message: str) -> Answer:
    return Answer(status, json.dumps({"code": code, "message": message}).encode(),
                  "application/json")


def _read_pprof(pairs: list[tuple[str, str]], body: bytes) -> Series:
    try:
        data = gzip.decompress(body)
        profile = wire.decode_message(data)
        texts = [text.decode() for text in profile[6]]
    except (OSError, EOFError, IndexError, UnicodeError) as error:
        raise Failure("unknown", str(error))

    def name(kind: bytes) -> str:
        fields = wire.decode_message(kind)
        return f"{texts[fields[1][0]]}:{texts[fields[2][0]]}"

    samples = [wire.decode_message(sample) for sample in profile[2]]
    columns = zip(*(wire.signed_varints(sample[2][0]) for sample in samples))
    return Series(pairs, profile[9][0], len(data), len(samples),
                  max(len(sample[3]) for sample in samples),
                  {f"{name(kind)}:{name(profile[11][0])}": sum(column)
                   for kind, column in zip(profile[1], columns)}, body)


def read_push(body: bytes) -> list[Series]:
    found = []
    for series in map(wire.decode_message, wire.decode_message(body)[1]):
        pairs = [(pair[1][0].decode(), pair[2][0].decode())
                 for pair in map(wire.decode_message, series[1])]
        found += [_read_pprof(pairs, wire.decode_message(sample)[1][0]) for sample in series[2]]
    return found


def _read_otlp(profile: otlp.Profile) -> Series:
    kind = f"{profile.type}:{profile.period_type}".replace("/", ":")
    name, total = kind.split(":")[2], profile.total
    if kind == "samples:count:cpu:nanoseconds":
        name, kind, total = "process_cpu", "cpu:nanoseconds:cpu:nanoseconds", total * profile.period
    pairs = [("__delta__", "false"), ("__otel__", "true"), ("__name__", name),
             *profile.resource.items(),
             ("service_name", profile.resource.get("service.name", "unknown_service"))]
    return Series(pairs, profile.time_ns, 0, len(profile.samples),
                  max(len(sample.attributes) for sample in profile.samples), {kind: total})


class Pyroscope(StandIn):
    """While `down`, nothing behind its distributor answers. `paths` are those that it has."""

    def __init__(self, certificate: str | None = None) -> None:
        self.stored: list[Series] = []
        self.paths = {PUSH, INGEST, OTLP}
        self.down = False
        self.burst = 2 << 20  # its rate limit, taken to have recovered between requests
        super().__init__(certificate)

    def _validate(self, series: Series) -> None:
        shown = "{" + ", ".join(f'{key}="{value}"' for key, value in sorted(series.pairs)) + "}"
        count = len(series.pairs) + series.sample_labels
        for is_wrong, what in [
            (not -600 < time.time() - series.time_ns / 1e9 < 3600,
             "is outside of ingestion window"),
            (series.size > 4 << 20, "exceeds the size limit"),
            (series.sample_count > 16000, "exceeds the samples count limit"),
            (count > 30, f"has {count} label names; limit 30"),
            (len(series.labels) < len(series.pairs), "has duplicate label name"),
            (not series.labels.get("__name__"), "has an invalid metric name"),
            (any(len(value.encode()) > 2048 for _, value in series.pairs),
             "has label value too long"),
        ]:
            if is_wrong:
                raise Failure("invalid_argument", f"profile with labels '{shown}' {what}")

    def _distribute(self, batch: list[Series]) -> None:
        failures, allowance = [], self.burst
        for series in batch:
            try:
                if series.size > allowance:
                    raise Failure("resource_exhausted", "push rate limit exceeded")
                allowance -= series.size
                self._validate(series)
                if self.down:
                    raise Failure("unavailable", "service is unavailable")
                if not any((other.time_ns, other.labels) == (series.time_ns, series.labels)
                           for other in self.stored):
                    self.stored.append(series)
            except Failure as failure:
                failures.append(failure)
        # Those that fail before they are passed on do so first.
        if failures:
            raise min(failures, key=lambda failure: failure.code == "unavailable")

    def _push(self, request: Request) -> Answer:
        if request.headers["Content-Type"] != "application/proto":
            return Answer(415)
        try:
            self._distribute(read_push(request.body))
        except Failure as failure:
            return _json_error(STATUS_OF_CODE[failure.code], failure.code, failure.message)
        return Answer(200, b"", "application/proto")

    def _ingest(self, request: Request) -> Answer:
        query = dict(urllib.parse.parse_qsl(request.query))
        name = re.fullmatch(r"([-./\w]+)\{((?:[.\w]+=[^,}]*[,}])*)", query["name"], re.ASCII)
        if not name or query["format"] != "pprof":
            return _json_error(400, "invalid_argument", "name: invalid")
        labels = {"service_name": name[1], **dict(re.findall(r"([^=]+)=([^,}]*)[,}]", name[2]))}
        try:
            series = _read_pprof(list(labels.items()), request.body)
        except Failure as failure:
            return _json_error(422, "unknown", "parsing IngestInput-pprof failed "
                               f"invalid_argument: {failure.message}")
        is_wall = any(kind.startswith("wall:") for kind in series.totals)
        series.pairs += [("__name__", "wall" if is_wall else "process_cpu"),
                         ("__delta__", "false"), ("pyroscope_spy", query["spyName"])]
        try:
            self._distribute([series])
        except Failure as failure:
            return _json_error(429 if failure.code == "resource_exhausted" else 422, "unknown",
                               f"pushing IngestInput-pprof failed {failure.wrapped()}")
        return Answer(200)

    def _otlp(self, request: Request) -> Answer:
        if request.headers["Content-Type"] != collector.PROTOBUF:
            return Answer(415)
        try:
            self._distribute([*map(_read_otlp, otlp.decode(collector.inflated(request)))])
        except Failure as failure:
            return Answer({"invalid_argument": 400, "resource_exhausted": 429}
                          .get(failure.code, 500),
                          f"failed to make a GRPC request: {failure.wrapped()}\n".encode())
        return Answer(200, b"", collector.PROTOBUF)

    def answer(self, request: Request) -> Answer:
        if request.path not in self.paths:
            return NOT_FOUND
        return {PUSH: self._push, INGEST: self._ingest, OTLP: self._otlp}[request.path](request)
