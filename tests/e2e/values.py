"""What the tests of values, USDT probes, system calls and spans share."""
import support


def timeline(*arguments):
    """The recorded calls of all threads."""
    lanes = support.query("timeline", *arguments)["trace"]["threads"]
    return [call for lane in lanes for call in lane["calls"]]


def values_of(name, *arguments):
    return [call.get("values", {}) for call in timeline(*arguments) if call["name"] == name]


def ask(**expressions):
    """An --arg for each."""
    return [word for name, text in expressions.items() for word in ("--arg", f"{name}={text}")]


def calls_by(name, function, *arguments):
    """The function's figures for each value. One that is marked goes by its mark."""
    groups = support.query("report", "--by", f"arg:{name}", *arguments)["trace"]["groups"]
    return {group.get("marks", {}).get(f"arg:{name}") or group["key"][f"arg:{name}"]: row
            for group in groups for row in group["functions"] if row["name"] == function}


def counts_by(name, function, *arguments):
    return {value: row["calls"] for value, row in calls_by(name, function, *arguments).items()}


def refusal(*options, status=1):
    """What `record` says of options that it refuses before the command has run."""
    result = support.record(*options, status=status)
    assert result.stdout == ""
    return result.stderr
