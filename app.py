"""The playground, for a Hugging Face Space or a checkout: the same as `tokenpace ui`."""

import sys

from tokenpace.cli import main

if __name__ == "__main__":
    main(["ui", *sys.argv[1:]])
