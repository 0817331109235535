"""What to try next, from a profile's figures alone."""

import os
from collections.abc import Iterable, Iterator

from gemcut import _core, _operators
from gemcut._cli.terminal import duration, printable
from gemcut._profile.figures import Operator, Profile

# Shares of the program's time.
_WORTH_SAYING = 0.03
_WORTH_TUNING = 0.2
_MOSTLY = 0.5
# Calls of this many seconds, on the CPU and on a GPU, are mostly dispatch and launches.
_TINY = 8e-6, 30e-6
_FAMILY_OF = {each.name: each.family for each in _operators.OPERATORS}
_REMEDIES = {
    "strict": "Without --strict, gemcut takes them, with ties by lowest index.",
    "off": "--only or --exclude has switched them off.",
    "fast tier": "--fast has kernels for them, which are as accurate but give other bits.",
    "overlap": "Give them an out= that shares no memory with an input.",
    "dimensions": "Merge dimensions until there are at most 16.",
    "device": "`gemcut info` says why this GPU can't be used.",
}


def following_from(profile: Profile) -> list[str]:
    tips = [*_settings_to_change(profile), *_code_to_change(profile)]
    return [
        _verdict(profile, has_tips=bool(tips)),
        *tips,
        *_layers_left(profile),
        *_what_is_left(profile),
    ]


def _share(profile: Profile, operators: Iterable[Operator]) -> float:
    return sum(each.seconds for each in operators) / profile.seconds


def _names(operators: list[Operator]) -> str:
    return ", ".join(list(dict.fromkeys(each.name for each in operators))[:3])


def _verdict(profile: Profile, has_tips: bool) -> str:
    saved = profile.saved_seconds
    if saved >= _WORTH_SAYING * profile.seconds:
        gain = 1 + saved / profile.seconds
        return f"Keep gemcut on: it saved about {duration(saved)}, which is {gain:.2f}x."
    untimed = [each for each in profile.ours if each.saved_seconds is None]
    if _share(profile, untimed) >= _WORTH_SAYING:
        share = _share(profile, untimed)
        return f"{share:.0%} of the time is in {_names(untimed)}, with no stock call to compare."
    if has_tips:
        return "As it is run now, gemcut saves this program next to nothing."
    return "gemcut can't help this program."


def _settings_to_change(profile: Profile) -> Iterator[str]:
    for reason, remedy in _REMEDIES.items():
        left = [each for each in profile.stocks if each.left_to_stock == reason]
        if (share := _share(profile, left)) >= _WORTH_SAYING:
            yield f"Stock's calls of {_names(left)} take {share:.0%} of the time. {remedy}"
    for each in profile.ours:
        if (lost := -(each.saved_seconds or 0)) >= _WORTH_SAYING * profile.seconds:
            yield f"{each.name} lost about {duration(lost)} to stock: try --exclude {each.name}."
    tuned = [
        each for each in profile.ours if _FAMILY_OF.get(each.name) in _operators.TUNED_FAMILIES
    ]
    is_long = sum(each.seconds for each in tuned) > 1  # Tuning itself takes some tens of calls.
    share = _share(profile, tuned)
    if is_long and share >= _WORTH_TUNING and not os.path.exists(_core.tuning_file()):
        yield f"{share:.0%} of the time is in {_names(tuned)}: --autotune may gain a few percent."


def _code_to_change(profile: Profile) -> Iterator[str]:
    names = {each.name for each in profile.operators}
    parts = ("sort", "topk", "cumsum", "softmax", "scatter", "masked_fill", "multinomial")
    sampling = [each for each in profile.operators if each.name in parts]
    is_top_p = names >= {"sort", "cumsum", "softmax", "multinomial"}
    if is_top_p and (share := _share(profile, sampling)) >= _WORTH_SAYING:
        yield (
            f"If {_names(sampling)} ({share:.0%} of the time) sample tokens, gemcut.sample or "
            "gemcut.SampleLogitsProcessor does that in one step."
        )


def _layers_left(profile: Profile) -> Iterator[str]:
    """Their time is that of their operators, so they would never make the table."""
    left = [each for each in profile.stocks if _FAMILY_OF.get(each.name) == "models"]
    for each in sorted(left, key=lambda each: -each.calls)[:3]:
        layer, _, why = str(each.left_to_stock).partition(": ")
        yield printable(f"{layer} wasn't fused in {each.calls:,} calls, since {why}.")


def _what_is_left(profile: Profile) -> Iterator[str]:
    outside = 1 - profile.operator_seconds / profile.seconds
    if outside >= _MOSTLY:
        yield (
            f"{outside:.0%} of the time is outside operators: in imports, Python, waiting or "
            "compiled code."
        )
    tiny_seconds = _TINY[profile.gpu_seconds > _MOSTLY * profile.operator_seconds]
    tiny = [each for each in profile.operators if each.seconds < tiny_seconds * each.calls]
    if sum(each.seconds for each in tiny) > _MOSTLY * profile.operator_seconds:
        calls = sum(each.calls for each in tiny)
        if calls >= 1000:
            yield f"{calls:,} calls are too small for kernels to matter: batch or compile them."
        return
    uncovered = [each for each in profile.stocks if each.left_to_stock not in _REMEDIES]
    if (share := _share(profile, uncovered)) >= _WORTH_SAYING:
        yield f"gemcut has no kernel for {share:.0%} of the time, led by {_names(uncovered)}."
