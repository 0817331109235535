"""Says where a program's time went, what gemcut saved, and what to try next."""
