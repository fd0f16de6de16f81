"""`python -m ppl`."""

from ppl.cli.main import main

main()
