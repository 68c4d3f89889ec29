"""The programs of the field tests, each as one command that works for a second or two."""
import math
import random
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from field import packages, test_nginx, test_python
from field.sandbox import LOOPBACK, USER, Sandbox, free_port
from harness import large_programs, runtimes, workloads
from harness.paths import tool

Command = Sequence[object]


def served(server: Command, client: Command) -> Command:
    """The client's samples count too."""
    server_line, client_line = (shlex.join(map(str, each)) for each in (server, client))
    return ["sh", "-c", f"{server_line} & sleep 0.5; {client_line}; s=$?; kill $!; wait; exit $s"]


def enough(box: Sandbox) -> Command:
    source = packages.cached(("zlib1g-dev",)) / "usr/share/doc/zlib1g-dev/examples/enough.c"
    box.run(tool("musl-gcc"), "-O2", source, "-o", "enough", as_root=True)
    return ["./enough", 250, 9, 14]


def cjpeg(box: Sandbox) -> Command:
    Path("noise.ppm").write_bytes(b"P6 6000 6000 255\n" + random.randbytes(3 * 6000 * 100) * 60)
    return [box.unpack("libjpeg-turbo-progs") / "usr/bin/cjpeg", "-sample", "1x1", "-optimize",
            "-quality", 95, "-outfile", "/dev/null", "noise.ppm"]


def postgresql(box: Sandbox) -> Command:
    programs = box.unpack("postgresql-15", "postgresql-client-15") / "usr/lib/postgresql/15/bin"
    box.run(programs / "initdb", "--no-sync", "data")
    query = "select count(distinct md5(n::text)) from generate_series(1, 1000000) n"
    return [tool("setpriv"), f"--reuid={USER.pw_uid}", f"--regid={USER.pw_gid}", "--clear-groups",
            "sh", "-c", f"echo '{query}' | {programs}/postgres --single -D data --jit=off postgres"]


def redis(box: Sandbox) -> Command:
    programs, port = box.unpack("redis-tools") / "usr/bin", free_port()
    server = (programs / "redis-check-rdb").rename(programs / "redis-server")
    return served([server, "--bind", LOOPBACK, "--port", port, "--save", ""],
                  [programs / "redis-benchmark", "-h", LOOPBACK, "-p", port, "-q", "-t", "set,get",
                   "-n", 500_000, "-P", 20])


def nginx(box: Sandbox) -> Command:
    port = free_port()
    Path("page.html").write_text(" ".join(str(random.random()) for _ in range(20_000)))
    Path("nginx.conf").write_text(
        test_nginx.CONFIGURATION.format(address=LOOPBACK, port=port, locations=""))
    return served([box.unpack("nginx") / "usr/sbin/nginx", "-e", "stderr", "-p", box.folder, "-c",
                   "nginx.conf"],
                  [tool("curl"), "--silent", "--fail", "--noproxy", "*", "--header",
                   "Accept-Encoding: gzip", f"http://{LOOPBACK}:{port}/page.html?[1-30]"])


def javac(box: Sandbox) -> Command:
    Path("Many.java").write_text("class Many {" + "".join(
        f"Object m{n}(java.util.List<String> l) {{ return l.stream().map(s -> s + {n}); }}"
        for n in range(500)) + "}")
    return [runtimes.jdk("25") / "javac", "-J-XX:-UsePerfData", "Many.java"]


def typescript(box: Sandbox) -> Command:
    library = box.unpack("node-typescript") / "usr/share/nodejs/typescript/lib"
    return [runtimes.node("24"), library / "tsc.js", "--noEmit", "--target", "es2020",
            library / "protocol.d.ts"]


def code_sniffer(box: Sandbox) -> Command:
    root = box.unpack("php8.2-cli", "php8.2-common", "php8.2-opcache", "php8.2-xml", "php-excimer",
                      "php-codesniffer")
    settings = [f"include_path={root}/usr/share/php", *(
        f"extension={next(root.rglob(f'{name}.so'))}"
        for name in ("tokenizer", "ctype", "simplexml", "xmlwriter"))]
    return [root / "usr/bin/php8.2", "-n", *(f"-d{each}" for each in settings),
            root / "usr/bin/phpcs", "--standard=PSR12", "--report=summary", "--runtime-set",
            "ignore_errors_on_exit", 1, "--runtime-set", "ignore_warnings_on_exit", 1,
            root / "usr/share/php/PHP/CodeSniffer/src/Standards/Squiz"]


# Each is to be called, and its command run, in the sandbox's folder.
PROGRAMS: dict[str, Callable[[Sandbox], Command]] = {
    "sqlite3": lambda box: workloads.sqlite_query(2_000_000),
    "cc1plus": lambda box: large_programs.cc1plus().command,
    "enough, on musl": enough,
    "factor": lambda box: [tool("factor"), math.prod(range(2 ** 41 + 1, 2 ** 41 + 61, 2))],
    "cjpeg": cjpeg,
    "PostgreSQL": postgresql,
    "Redis": redis,
    "nginx": nginx,
    "CPython": lambda box: [runtimes.python("3.14"), "-IS", "-c", test_python.PROGRAM],
    "javac": javac,
    "TypeScript": typescript,
    "RDoc": lambda box: [runtimes.ruby("3.1"), "-rrdoc/rdoc", "-e", "RDoc::RDoc.new.document(ARGV)",
                         "--", "--quiet", "--dry-run", "/usr/lib/ruby/3.1.0/net"],
    "PHP_CodeSniffer": code_sniffer,
}
