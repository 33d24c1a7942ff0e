import sys

from rlmodel_studio.cli.main import main

sys.exit(main())
