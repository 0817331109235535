class Declined(Exception):
    """A layer's call goes the ordinary way. `reason` is a word of `stats()`."""

    def __init__(self, reason: str, why: str) -> None:
        self.reason, self.why = reason, why


def unrecognised(why: str) -> Declined:
    return Declined("unrecognised", why)
