import statistics
import sys
import time

from ratoon_cli.terminal import print_table


def compare(calls, subjects, titles, rounds):
    """Times each call on each of two subjects, in turns, and prints the medians."""
    rows = []
    for name, call in calls.items():
        print(name, file=sys.stderr)
        times = [[], []]
        for _ in range(rounds):
            for subject, taken in zip(subjects, times, strict=True):
                start = time.perf_counter()
                call(subject)
                taken.append(1000 * (time.perf_counter() - start))
        small, large = map(statistics.median, times)
        rows.append((name, f"{small:.1f}", f"{large:.1f}", f"{large / small:.2f}"))
    print_table(["median ms", *titles, "ratio"], rows)
