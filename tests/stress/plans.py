"""The options from which captures are drawn."""

RESIDENT_GROWTH = "--mode memory --heap off"
VALUES = ("-f usdt:churn:summed -f churn_plugin --threshold 0 --arg path=str(arg0)@churn_plugin "
          "--span round=churn_thread..churn_child --span sum=usdt:churn:summing..usdt:churn:summed")
EXPLAIN = "--explain -f churn_child -f churn_thread"
HEAP = "--mode memory --max-overhead off"

# For churn.c, which runs on private copies of its libraries.
MODES = [
    "",
    "--frequency 99 --clock wall",
    "-f churn_* --threshold 0",
    "-f churn_* --args --exits safe",
    "--mode sampling,trace -f churn_* -f libm:cbrt --stacks",
    "--mode coverage",
    "--mode sampling,trace,coverage -f churn_* --granularity block",
    HEAP,
    "--mode sampling,memory --max-overhead 1",
    RESIDENT_GROWTH,
    EXPLAIN,
    VALUES,
    "-f syscall:* --stacks",
]
# For the interpreters. They share the host's libraries, so none of these has a probe.
SCRIPT_MODES = [
    "",
    "--frequency 99 --clock wall",
    "--explain -f syscall:write --threshold 0",
    "--mode sampling,memory --heap off",
    "-f syscall:write --stacks --threshold 0",
]
POLICIES = [
    "",
    "--flight --buffer-size 1K --buffer-max 4",
    "--flight --trigger crash",
    "--no-file-flush",
    "--flush size=4K --sync flush",
    "--flush manual",
    "--rotate 3s",
    "--rotate 4K --flush interval=200ms",
]
