"""`spark-derand label` for spark-submit. It takes the same flags."""

import sys

from spark_derand.cli import main

if __name__ == "__main__":
    main(["label", *sys.argv[1:]])
