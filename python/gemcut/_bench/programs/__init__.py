"""`gemcut bench --programs`: steps of whole programs, each contender in a process of its own."""
