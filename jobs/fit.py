"""`spark-derand fit` for spark-submit. It takes the same flags."""

import sys

from spark_derand.cli import main

if __name__ == "__main__":
    main(["fit", *sys.argv[1:]])
