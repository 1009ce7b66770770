import sys

from scripts.benchmarks import main

sys.exit(main())
