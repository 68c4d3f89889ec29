"""`export --format otlp`, read by protoc and compared with what pprof reads of the same trace."""
import collections
import re
from pathlib import Path

import pytest

import readers
import support
from harness import otlp
from test_compatibility import RECORDED
from test_exports import AWKWARD, export, write_awkward_trace
from traces import MS, WALL, Trace, frame, thread

pytestmark = pytest.mark.together

POD = {"container_id": "abcdef", "container_name": "app", "pod_uid": "12-34", "pod": "shop-0",
       "namespace": "prod", "image": "example.org/shop:2"}
SAMPLE_LABELS = {"process": "process.executable.name", "pid": "process.pid", "tid": "thread.id",
                 "thread": "thread.name", "state": "state", "waker": "waker"}


def exported(*options):
    return support.available(otlp.decode, export("otlp", *options).read_bytes())


def by_protoc(*options):
    """Each value, by its type, its stack and its labels."""
    values = collections.Counter()
    for profile in exported(*options):
        for sample in profile.samples:
            stack = tuple((each.function, each.file, each.line, each.address, each.path,
                           each.build_id) for each in sample.stack)
            labels = frozenset((key, str(value)) for key, value in sample.attributes.items())
            values[profile.type, stack, labels] += sample.value
    return values


def by_pprof(*options):
    raw = readers.pprof(export("pprof", *options), "-raw")
    _, samples, locations, mappings = re.split(r"^(?:Samples:|Locations|Mappings)\n", raw,
                                               flags=re.M)
    files = {number: (path, build_id) for number, path, build_id
             in re.findall(r"^(\d+): \S+ (\S+) (\w*) \[FN\]", mappings, re.M)}
    frames = {}
    for number, address, mapping, lines in re.findall(
            r"^ *(\d+): (0x\w+) (?:M=(\d+) )?(.*\n(?: {10,}.*\n)*)", locations, re.M):
        frames[number] = [(name, file, int(line), int(address, 16), *files.get(mapping, ("", "")))
                          for name, file, line
                          in re.findall(r"^ *(.+) (\S*):(\d+) s=\d+", lines, re.M)]
    types = samples.split("\n")[0].replace("[dflt]", "").split()
    values = collections.Counter()
    for numbers, ids, tags in re.findall(r"^([ \d]+): ([ \d]+)\n((?: +\w+:\[.*\n)*)", samples,
                                         re.M):
        stack = tuple(each for number in ids.split() for each in frames[number])
        labels = frozenset((SAMPLE_LABELS[key], value) for key, value
                           in re.findall(r"(\w+):\[(.*?)\](?= |$)", tags, re.M)
                           if key in SAMPLE_LABELS)
        for kind, value in zip(types, numbers.split(), strict=True):
            values[kind, stack, labels] += int(value)
    return +values


def write_mixed_trace():
    main = frame("main", file="main.c", line=9, offset=0x1100)
    outer = frame("outer", file="main.c", line=20, offset=0x1200)
    inner = frame("inner", file="box.h", line=3, offset=0x1200, inline=True)
    copy = frame("memcpy", {"path": "/lib/libc.so.6", "build_id": "abcd"}, offset=0x500)
    in_pod = thread("shop", 200, 201, "worker", **POD)
    return (Trace("sampling,trace").samples([main, outer, inner], 6)
            .samples([main, outer, inner, copy], 3, on=in_pod).samples([copy], 1, partial=1)
            .samples([main, copy], 2, on=in_pod, state="sleeping", waker=thread())
            .call("serve", 20, 25, on=in_pod).write())


@pytest.mark.parametrize("trace", [write_mixed_trace, lambda: RECORDED], ids=["made", "recorded"])
def test_it_agrees_with_pprof(trace):
    path = trace()
    expected = by_pprof(path)
    assert len(expected) > 10 and by_protoc(path) == expected


def test_each_container_is_a_resource_with_the_conventional_names():
    write_mixed_trace()
    profiles = exported("--mode", "sampling")
    assert [(profile.type, profile.total) for profile in profiles[4:]] == [
        ("wall/nanoseconds", 5 * MS), ("blocked/nanoseconds", 2 * MS), ("cpu/nanoseconds", 3 * MS),
        ("samples/count", 5)]
    assert profiles[0].resource == {"service.name": "tracectl", "host.name": "testhost"}
    assert profiles[4].resource == {
        "service.name": "prod/shop/app", "host.name": "testhost", "container.id": "abcdef",
        "container.name": "app", "container.image.name": "example.org/shop:2",
        "k8s.pod.uid": "12-34", "k8s.pod.name": "shop-0", "k8s.namespace.name": "prod"}
    assert {(each.time_ns, each.duration_ns, each.period, each.period_type)
            for each in profiles} == {(WALL, 25 * MS, MS, "wall/nanoseconds")}
    tags = readers.pprof(export("pprof"), "-raw")
    assert all(f"{key}:[{POD[key]}]" in tags for key in ("pod", "namespace", "image"))


def test_files_of_two_hosts_are_not_given_to_one():
    for host in "a", "b":
        Trace(host=host).samples("main", 2).write(host)
    result = support.tracectl("export", "a", "b", "--format", "otlp", "-o", "both")
    assert "the files differ in their host" in result.stderr
    _, samples = support.available(otlp.decode, Path("both").read_bytes())
    assert samples.total == 4 and "host.name" not in samples.resource


def test_awkward_names_are_text():
    write_awkward_trace()
    profiles = exported()
    for shown in ({profile.resource["container.name"] for profile in profiles},
                  {profile.samples[0].stack[0].function for profile in profiles}):
        assert shown == set(AWKWARD.values())
