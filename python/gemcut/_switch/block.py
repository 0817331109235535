"""`enabled()`: gemcut for a `with` block, or for a decorated function."""

import contextlib
import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any, NoReturn, TypeVar, cast

from gemcut._switch import compiler, state
from gemcut._switch import settings as _settings
from gemcut._switch.settings import Names, Settings

_Function = TypeVar("_Function", bound=Callable[..., Any])


def enabled(
    *,
    only: Names = None,
    exclude: Names = None,
    check: bool | None = None,
    strict: bool | None = None,
    autotune: bool | None = None,
    fast: bool | None = None,
    invariant: bool | None = None,
    **unknown: NoReturn,
) -> "Block":
    """Like `enable`, for a `with` block or a decorated function; then restore the state before.

    A decorated generator has gemcut on while it runs, and not while it waits at a `yield`. A
    coroutine has it on until it returns.
    """
    if compiler.is_tracing_one_graph():
        return contextlib.nullcontext()  # type: ignore[return-value]
    return Block(
        _settings.resolve(only, exclude, check, strict, autotune, fast, invariant, **unknown)
    )


class Block:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._layers: list[state.Layer] = []

    def __enter__(self) -> None:
        self._layers.append(state.open_block(self._settings))

    def __exit__(self, *_: object) -> None:
        state.close_block(self._layers.pop())

    def __call__(self, function: _Function) -> _Function:
        if inspect.isasyncgenfunction(function):
            wrapper = _async_generator_under(self._settings, function)
        elif inspect.isgeneratorfunction(function):
            wrapper = _generator_under(self._settings, function)
        elif inspect.iscoroutinefunction(function):
            wrapper = _coroutine_under(self._settings, function)
        else:
            wrapper = _function_under(self._settings, function)
        return cast(_Function, functools.wraps(function)(wrapper))


def _function_under(settings: Settings, function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if compiler.is_tracing_one_graph():
            return function(*args, **kwargs)
        layer = state.open_block(settings)
        try:
            return function(*args, **kwargs)
        finally:
            state.close_block(layer)

    # If the wrapper is compiled, the switching stays outside, and the function becomes the graph.
    compiler.run_uncompiled(wrapper, with_callees=False)
    for each in (compiler.is_tracing_one_graph, state.open_block, state.close_block):
        compiler.run_uncompiled(each, with_callees=True)
    return wrapper


def _coroutine_under(settings: Settings, function: Callable[..., Any]) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with Block(settings):
            return await function(*args, **kwargs)

    return wrapper


def _generator_under(settings: Settings, function: Callable[..., Any]) -> Callable[..., Any]:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        resume, message = generator.send, None
        while True:
            try:
                with Block(settings):
                    item = resume(message)
            except StopIteration as end:
                return end.value
            try:
                resume, message = generator.send, (yield item)
            except BaseException as error:  # Closing it too, so that it cleans up with gemcut on.
                resume, message = generator.throw, error

    return wrapper


def _async_generator_under(settings: Settings, function: Callable[..., Any]) -> Callable[..., Any]:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        resume, message = generator.asend, None
        while True:
            try:
                with Block(settings):
                    item = await resume(message)
            except StopAsyncIteration:
                return
            try:
                resume, message = generator.asend, (yield item)
            except BaseException as error:
                resume, message = generator.athrow, error

    return wrapper
