import sys

from gemcut._cli import main

sys.exit(main())
