"""The shape of a kind of setting."""

from __future__ import annotations

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Collection
from types import ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Protocol, TypeVar

from composerkit.definitions import Environment
from composerkit.resources.model import Owners, SettingsDifference, Step

if TYPE_CHECKING:
    from composerkit.airflow.rest.client import AirflowApi
    from composerkit.airflow.rest.records import Pool


class Host(Protocol):
    """What every resource may ask of its platform."""

    env: Environment
    pulls_releases: ClassVar[bool]

    @property
    def exists(self) -> bool: ...

    @property
    def airflow(self) -> AirflowApi: ...

    def pools(self) -> list[Pool]: ...


H = TypeVar("H", bound=Host)


class Resource(ABC, Generic[H]):
    kind: ClassVar[str]  # the journal spells claims with it, so it never changes
    shared: ClassVar[bool] = True  # several owners may hold one name, as long as they agree on its value
    asks_airflow: ClassVar[bool] = False  # Airflow may be restarting while the other steps run
    set_at_creation: ClassVar[bool] = False  # by the step that makes the environment, and so claimed only after it

    def __init__(self, host: H) -> None:
        self.host, self.env = host, host.env

    @abstractmethod
    def names(self) -> Collection[str]:
        """What this owner wants, and so claims."""

    @abstractmethod
    def difference(self, owners: Owners, *, applying: bool = False) -> SettingsDifference:
        """Observes, and compares. With `applying`, what could not be applied from here is an error."""

    @abstractmethod
    def apply(self, step: Step, label: str) -> None:
        """Carries out a step of the difference that was found last. `label` is for notes on its progress."""


def resources_in(package: ModuleType, host: Host) -> list[Resource[Any]]:
    """One of each class with a `kind` that the package's modules define."""
    found = []
    for entry in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        for value in vars(importlib.import_module(entry.name)).values():
            is_resource = isinstance(value, type) and issubclass(value, Resource)
            if is_resource and value.__module__ == entry.name and "kind" in vars(value):
                found.append(value(host))
    return found
