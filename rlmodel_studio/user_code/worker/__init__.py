"""What every worker shares. Workers run in the user's Python, from 3.7 on, and import only each other."""

import os

# The studio's own files, which are never taken for the user's.
OURS = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__)))) + os.sep
