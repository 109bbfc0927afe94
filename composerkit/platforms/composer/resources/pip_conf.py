"""The pip.conf in the bucket, which Composer's build of the packages reads."""

from collections.abc import Mapping
from contextlib import suppress

from composerkit.core.errors import refuse_errors
from composerkit.definitions.reading.nodes import FindingLog, read_text, relative_name
from composerkit.definitions.references import has_reference
from composerkit.definitions.secrets import url_passwords
from composerkit.platforms.composer.platform import ComposerPlatform
from composerkit.platforms.composer.resources.maps import Packages
from composerkit.resources.maps import MapResource, Values
from composerkit.resources.model import Owners, SettingChange
from composerkit.storage.base import ABSENT, NotFound

PIP_CONF = "config/pip/pip.conf"


class PipConf(MapResource[ComposerPlatform]):
    kind = "pip_conf"
    noun = "file"
    order = 200

    def declared(self) -> Mapping[str, str]:
        env = self.env
        if env.pip_conf is None:
            return {}
        log, where = FindingLog(), env.where("pip_conf")
        text = read_text(env.pip_conf, relative_name(env.pip_conf, env.root), (), where, log) or ""
        if has_reference(text):  # a resolved value must never reach the bucket
            message = (
                "It becomes pip.conf in the bucket as it is, so ${env:...} is not filled in. "
                "Have the pipeline write it."
            )
            log.error((), "invalid-reference", message, where)
        refuse_errors(log.findings)
        self.host.redactor.add(url_passwords(text))
        return {PIP_CONF: text}

    def observed(self, owners: Owners) -> Values:
        if self.host.existing.bucket and (self.wanted or owners.claimed(self.kind)):
            with suppress(NotFound):
                return {PIP_CONF: self.host.own_store.read_bytes(PIP_CONF).decode(errors="replace")}
        return {}

    def place(self, changes: list[SettingChange]) -> int:
        """It stays for as long as a build may fail and keep the old packages."""
        return Packages.order_of_removals + 1 if changes[0].action == "remove" else self.order

    def write(self, values: Values, label: str) -> None:
        store = self.host.own_store
        generation = found.generation if (found := store.find(PIP_CONF)) else ABSENT
        if (text := values[PIP_CONF]) is None:
            store.delete(PIP_CONF, generation)
        else:
            store.write_bytes(PIP_CONF, text.encode(), replaces=generation)
