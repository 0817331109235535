import sys

from gemcut._cli.main import main

sys.exit(main())
