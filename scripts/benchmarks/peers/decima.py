"""Times Decima's simulator, in an interpreter that has NumPy, networkx and matplotlib.

Argument: a checkout. For each line of standard input, which has the initial jobs, the streamed jobs and a seed, it
plays one episode under dynamic partitioning, and prints the decisions and their CPU seconds. The reset is not timed.
"""

import importlib
import os
import sys
import time


def main(checkout: str) -> None:
    os.chdir(checkout)
    sys.path.insert(0, os.getcwd())
    sys.argv[1:] = ["--exec_cap", "50"]  # it reads its settings when it is imported
    settings, simulator, heuristic = map(importlib.import_module, ("param", "spark_env.env", "heuristic_agent"))
    for line in sys.stdin:
        settings.args.num_init_dags, settings.args.num_stream_dags, seed = map(int, line.split())
        env, agent = simulator.Environment(), heuristic.DynamicPartitionAgent()
        env.seed(seed)
        env.reset()
        started, decisions, seen, done = time.process_time(), 0, env.observe(), False
        while not done:
            seen, _, done = env.step(*agent.get_action(seen))
            decisions += 1
        print(decisions, time.process_time() - started, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
