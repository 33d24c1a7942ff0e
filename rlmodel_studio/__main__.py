"""The command line, for `python -m rlmodel_studio`."""

import sys

from rlmodel_studio.cli.main import main

sys.exit(main())
