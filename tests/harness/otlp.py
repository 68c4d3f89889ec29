"""OTLP profiles as protoc reads them, by the messages that OpenTelemetry publishes."""
import ast
import collections
import functools
import subprocess
import tempfile
from dataclasses import dataclass
from typing import Any

from harness import conda, wire
from harness.paths import tool

# The Python package, whose profiles are those of the schema's version 1.11.0.
PACKAGE = "opentelemetry-proto=1.45.1"
MODULES = ["common/v1/common", "resource/v1/resource", "profiles/v1development/profiles",
           "collector/profiles/v1development/profiles_service"]
REQUEST = "opentelemetry.proto.collector.profiles.v1development.ExportProfilesServiceRequest"

Message = dict[str, list[Any]]


@dataclass(frozen=True)
class Frame:
    function: str
    file: str
    line: int
    address: int
    path: str
    build_id: str


@dataclass
class Sample:
    stack: tuple[Frame, ...]  # innermost first
    attributes: dict[str, Any]
    value: int


@dataclass
class Profile:
    resource: dict[str, str]
    type: str  # "NAME/UNIT"
    period_type: str
    period: int
    time_ns: int
    duration_ns: int
    samples: list[Sample]

    @property
    def total(self) -> int:
        return sum(sample.value for sample in self.samples)


@functools.cache
def descriptors() -> bytes:
    """A FileDescriptorSet. Each generated module holds its file's descriptor as a literal."""
    prefix = conda.prefix(PACKAGE, dependencies=False)
    sources = (next(prefix.rglob(f"proto/{name}_pb2.py")).read_text() for name in MODULES)
    return b"".join(
        wire.field(1, next(node.value for node in ast.walk(ast.parse(source))
                           if isinstance(node, ast.Constant) and isinstance(node.value, bytes)))
        for source in sources)


def _protoc(body: bytes) -> Message:
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(descriptors())
        result = subprocess.run([tool("protoc"), f"--descriptor_set_in={file.name}",
                                 f"--decode={REQUEST}"], input=body, capture_output=True)
    assert result.returncode == 0 and not result.stderr, result.stderr
    open_messages: list[Message] = [collections.defaultdict(list)]
    for line in result.stdout.decode().splitlines():
        name, _, text = line.strip().partition(" ")
        assert not name[0].isdigit(), f"the schema has no field for {line}"
        if name == "}":
            open_messages.pop()
        elif text == "{":
            open_messages.append(collections.defaultdict(list))
            open_messages[-2][name].append(open_messages[-1])
        else:
            value = ast.literal_eval("b" + text).decode() if text[0] == '"' else int(text)
            open_messages[-1][name.rstrip(":")].append(value)
    return open_messages[0]


def _one(message: Message, name: str) -> Any:
    return message.get(name, [0])[0]


class _Dictionary:
    def __init__(self, tables: Message) -> None:
        self.tables = tables
        self.frames = functools.cache(self._frames)
        self.used: dict[str, set[int]] = {name: {0} for name in tables}
        assert tables["string_table"][0] == ""
        assert tables["link_table"] == [{"trace_id": ["\0" * 16], "span_id": ["\0" * 8]}]
        for name in "mapping", "location", "function", "attribute", "stack":
            assert tables[f"{name}_table"][0] == {}
        for name, items in tables.items():
            assert len(set(map(repr, items))) == len(items), f"{name} has an item twice"

    def item(self, table: str, index: int) -> Any:
        self.used[f"{table}_table"].add(index)
        return self.tables[f"{table}_table"][index]

    def text(self, message: Message, name: str) -> str:
        return str(self.item("string", _one(message, f"{name}_strindex")))

    def type(self, message: Message) -> str:
        return f"{self.text(message, 'type')}/{self.text(message, 'unit')}"

    def attributes(self, message: Message) -> dict[str, Any]:
        pairs = [self.item("attribute", index) for index in message.get("attribute_indices", [])]
        return _unique([(self.text(pair, "key"), pair) for pair in pairs])

    def _frames(self, location_index: int) -> list[Frame]:
        location = self.item("location", location_index)
        mapping = self.item("mapping", _one(location, "mapping_index"))
        build_id = self.attributes(mapping).get("process.executable.build_id.gnu", "")
        frames = []
        for line in location["lines"]:
            function = self.item("function", _one(line, "function_index"))
            self.text(function, "system_name")
            frames.append(Frame(self.text(function, "name"), self.text(function, "filename"),
                                _one(line, "line"), _one(location, "address"),
                                self.text(mapping, "filename"), build_id))
        return frames

    def sample(self, sample: Message) -> Sample:
        locations = self.item("stack", _one(sample, "stack_index"))["location_indices"]
        (value,) = sample["values"]
        return Sample(tuple(frame for index in locations for frame in self.frames(index)),
                      self.attributes(sample), value)


def _unique(pairs: list[tuple[str, Message]]) -> dict[str, Any]:
    values = {key: next(iter(_one(pair, "value").values()))[0] for key, pair in pairs}
    assert len(values) == len(pairs), "an attribute is given twice"
    return values


def decode(body: bytes) -> list[Profile]:
    """The profiles of a request, which must keep the schema's rules for its dictionary."""
    request = _protoc(body)
    dictionary = _Dictionary(_one(request, "dictionary"))
    profiles = [
        Profile(_unique([(_one(pair, "key"), pair)
                         for pair in _one(resource, "resource")["attributes"]]),
                dictionary.type(_one(profile, "sample_type")),
                dictionary.type(_one(profile, "period_type")), _one(profile, "period"),
                _one(profile, "time_unix_nano"), _one(profile, "duration_nano"),
                [dictionary.sample(sample) for sample in profile["samples"]])
        for resource in request["resource_profiles"] for scope in resource["scope_profiles"]
        for profile in scope["profiles"]]
    for name, items in dictionary.tables.items():
        assert len(dictionary.used[name]) == len(items), f"{name} has an unused item"
    return profiles
