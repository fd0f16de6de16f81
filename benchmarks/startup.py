"""The time of `ppl run` on the coin model, as a whole process, against importing its libraries alone.

python benchmarks/startup.py
"""

import compileall
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parent.parent
ROUNDS = 11
COMMANDS = {
    "imports": ["-c", "import numpy, scipy.special, networkx, lark, rich.table"],
    "ppl run": ["-m", "ppl", "run", "models/coin.ppl"],
}


def seconds(arguments):
    """Wall time, and CPU time."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=ROOT, check=True, capture_output=True)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    compileall.compile_dir(ROOT / "ppl", quiet=1)
    rounds = [[seconds(arguments) for arguments in COMMANDS.values()] for _ in range(ROUNDS)]
    for clock, title in enumerate(("wall", "CPU")):
        medians = [statistics.median(run[clock] for run in runs) for runs in zip(*rounds)]
        ratio = statistics.median(ours[clock] / base[clock] for base, ours in rounds)
        times = ", ".join(f"{name} {median:.2f} s" for name, median in zip(COMMANDS, medians))
        print(f"{title}: {times}; ratio {ratio:.2f}")


if __name__ == "__main__":
    main()
