"""`python -m archsim` is the archsim command."""

import sys

from archsim.cli.main import main

sys.exit(main())
