"""`spark-derand audit` for spark-submit. It takes the same flags."""

import sys

from spark_derand.cli import main

if __name__ == "__main__":
    main(["audit", *sys.argv[1:]])
