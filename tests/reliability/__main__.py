"""How often are the default settings right? Run `python -m tests.reliability` from the repository's root."""

import argparse
import itertools
import time
from collections import Counter

from tests.reliability.generate import FAMILIES, case, form
from tests.reliability.harness import VERDICTS, line, trials


def show(own):
    """As a model file, with its queries in comments."""
    print(f"# {own.number}: {own.family}, {own.name}\n{own.text}\ndata {{")
    for name, values in own.data.items():
        print(f"  {name} = {values}")
    print("}\n")
    for query, (mean, sd) in own.truth.items():
        print(f"# {query}: mean {mean:.6g}, sd {sd:.3g}")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.reliability", description=__doc__)
    parser.add_argument(
        "--first", type=int, default=0, help="the first case's number, which is also its seed"
    )
    parser.add_argument("--count", type=int, default=500, help="how many cases to run")
    parser.add_argument("--family", choices=FAMILIES, help="run only this family's cases")
    parser.add_argument("--workers", type=int, default=1, help="how many processes to use")
    parser.add_argument("--show", type=int, metavar="NUMBER", help="print a case, and run nothing")
    options = parser.parse_args()
    if options.show is not None:
        show(case(options.show))
        return
    numbers = (k for k in itertools.count(options.first) if options.family in (None, form(k)[0]))
    start, tally = time.perf_counter(), {row: Counter() for row in (*FAMILIES, "small", "embedded", "all")}
    for own, judgement in trials(list(itertools.islice(numbers, options.count)), options.workers):
        for row in (own.family, "embedded" if own.embedded else "small", "all"):
            tally[row][judgement.verdict] += 1
        if judgement.verdict != "right":
            print(line(own, judgement), flush=True)
    print(f"\n{'':12}" + "".join(f"{verdict:>13}" for verdict in VERDICTS))
    for row, counts in tally.items():
        if counts:
            print(f"{row:12}" + "".join(f"{counts[verdict]:13}" for verdict in VERDICTS))
    print(f"\n{time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    main()
