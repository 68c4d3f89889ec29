"""PHP_CodeSniffer checking its own sources, against Excimer's profile of the same run."""
import re

import pytest

from field import hottest
from field.sandbox import Sandbox
from field.tracing import record_command
from harness import php

EXCIMER = """<?php
$excimer = new ExcimerProfiler;
$excimer->setPeriod(0.001);
$excimer->setEventType(EXCIMER_CPU);
$excimer->start();
register_shutdown_function(
    fn() => file_put_contents("peer", $excimer->getLog()->formatCollapsed()));
"""


def comparable(name: str) -> str:
    """Excimer names top-level code by its file, and a closure by its place."""
    return "(no name)" if re.search(r"^/|\{closure|\{main", name) else name


@pytest.mark.parametrize("mode", ["plain", "tracing"])
def test_the_hottest_functions_are_excimers(sandbox: Sandbox, mode: str) -> None:
    root = sandbox.unpack("php8.2-cli", "php8.2-common", "php8.2-opcache", "php8.2-xml",
                          "php-excimer", "php-codesniffer")
    library = root / "usr/share/php"
    (sandbox.folder / "excimer.php").write_text(EXCIMER)
    settings = ["auto_prepend_file=excimer.php", f"include_path={library}", "memory_limit=1G",
                *(f"extension={next(root.rglob(f'{name}.so'))}"
                  for name in ("tokenizer", "ctype", "simplexml", "xmlwriter", "excimer"))]
    # Or Excimer's timer may fire once its code has been unloaded, and kill PHP as it exits.
    sandbox.environment["ZEND_DONT_UNLOAD_MODULES"] = "1"
    sniffer = library / "PHP/CodeSniffer"
    trace, _ = record_command(
        sandbox, ["--symbols", "names"], root / "usr/bin/php8.2", "-n",
        *(php.opcache_options(root, mode) if mode != "plain" else []),
        *(word for setting in settings for word in ("-d", setting)), root / "usr/bin/phpcs",
        "--standard=PSR12", "--report=summary", "--runtime-set", "ignore_errors_on_exit", 1,
        "--runtime-set", "ignore_warnings_on_exit", 1, sniffer / "src")

    stacks, scripted = hottest.our_stacks(trace), hottest.functions_in(trace, ".php")
    ours = hottest.innermost(stacks, lambda name: comparable(name) if name in scripted else None)
    theirs = hottest.innermost(hottest.parse_folded((sandbox.folder / "peer").read_text()),
                               comparable)
    partial = sum(count for frames, count in stacks if "[partial]" in frames) / ours.total()
    print(f"PHP_CodeSniffer, {mode}: {partial:.1%} of {ours.total()} stacks are partial")
    hottest.assert_agreement(ours, theirs, bias=0.03)
    # A worker cannot walk out of a trace that is being left, so the first such stacks are partial.
    assert partial < (0.01 if mode == "plain" else 0.03)
