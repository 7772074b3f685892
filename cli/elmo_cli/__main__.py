import sys

from elmo_cli.main import main

sys.exit(main())
