import sys

from estimable.cli import main

sys.exit(main())
