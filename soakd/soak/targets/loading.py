"""From the text of --target to an open store. Each kind is imported only when it is named."""

import inspect

from soakd.core.errors import Refusal, missing_extra
from soakd.core.loading import load_factory
from soakd.soak.targets.protocol import FEATURES, Factory, Setup, Target
lazy from soakd.soak.targets.builtin import builtin_factory
lazy from soakd.soak.targets.external import external_factory

_FORMS = "builtin, sqlalchemy:URL, python:module:factory or exec:COMMAND"


def target_kind(spec: str) -> str:
    """The part that is safe to record: the rest may hold a password."""
    kind, _, detail = spec.partition(":")
    if spec == "builtin" or (kind in ("sqlalchemy", "python", "exec") and detail.strip()):
        return kind
    raise Refusal("bad-target", f"the target must be {_FORMS}")


def require_kind(spec: str | None, kind: str) -> None:
    """For a command that is given a run's target again. Artifacts keep only its kind."""
    if spec is None and kind != "builtin":
        raise Refusal("target-required", f"give the run's --target {kind}:... again")
    if target_kind(spec or kind) != kind:
        raise Refusal("option-conflict", f"the run's --target is {kind}")


def load_target(spec: str) -> Factory:
    kind, detail = target_kind(spec), spec.partition(":")[2]
    if kind == "python":
        return load_factory(detail)
    if kind == "exec":
        return external_factory(detail)
    if kind == "sqlalchemy":
        try:
            from soakd.soak.targets.sql_orm import sqlalchemy_factory
        except ImportError:
            raise missing_extra("sqlalchemy") from None
        return sqlalchemy_factory(detail)
    return builtin_factory()


async def open_target(factory: Factory, setup: Setup) -> Target:
    opening = factory(setup)
    target = await opening if inspect.isawaitable(opening) else opening
    if not all(callable(getattr(target, name, None)) for name in ("fork", "close")):
        found = type(target).__name__
        raise Refusal("bad-target", f"the factory must return fork() and close(), not a {found}")
    if unknown := sorted(set(getattr(target, "lacks", ())) - FEATURES.keys()):
        await target.close()
        known = ", ".join(FEATURES)
        raise Refusal("bad-target", f"the target lacks {unknown[0]!r}, which is none of {known}")
    return target
