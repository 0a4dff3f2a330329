"""The calls that create, change and end experiments."""

from collections.abc import Mapping
from typing import Any

from dayflip.client.assigning import AssignCalls
from dayflip.client.calls import given, path_of
from dayflip.client.sending import Steps
from dayflip.experiments.config import Config
from dayflip.experiments.records import AuditEntry, ExperimentInfo, KeyInfo


class ManagingCalls(AssignCalls):
    """A change made here shows at once in this client's `assign`."""

    def create(self, config: Config | Mapping[str, Any]) -> Steps[ExperimentInfo]:
        if isinstance(config, Config):
            config = config.model_dump(include=set(Config.model_fields)) | {"seed": config.seed}
        return self._call(ExperimentInfo, "POST", "/experiments", repeatable=False, json=config)

    def experiments(self, *, archived: bool = False) -> Steps[list[ExperimentInfo]]:
        """Newest first. With `archived`, those that were put away instead."""
        return self._pages(ExperimentInfo, "/experiments", "experiments", archived=archived or None)

    def amend(self, /, experiment: str, reason: str, **settings: Any) -> Steps[ExperimentInfo]:
        """Change settings, on record. A list, such as `metrics`, is given whole."""
        info = yield from self._change(experiment, "PATCH", json={"reason": reason, **settings})
        self._doubt(experiment)
        return info

    def copy(self, /, experiment: str, new_id: str, **settings: Any) -> Steps[ExperimentInfo]:
        """A new experiment like this one but for `settings`. `history=False` leaves its days."""
        path, body = path_of(experiment, "copy"), {**settings, "id": new_id}
        return self._call(ExperimentInfo, "POST", path, repeatable=False, json=body)

    def stop(
        self,
        experiment: str,
        *,
        immediate: bool = False,
        reason: str | None = None,
        serve: str | None = None,
    ) -> Steps[ExperimentInfo]:
        """End it at the next boundary, or at once. From then on the arm is `serve`, if given."""
        body = given(immediate=immediate, reason=reason, serve=serve)
        info = yield from self._change(experiment, "POST", "stop", json=body)
        (self._forget if immediate else self._doubt)(experiment)
        return info

    def archive(self, experiment: str) -> Steps[ExperimentInfo]:
        return self._change(experiment, "POST", "archive")

    def unarchive(self, experiment: str) -> Steps[ExperimentInfo]:
        return self._change(experiment, "POST", "unarchive")

    def delete(self, experiment: str, *, confirm: str | None = None) -> Steps[None]:
        """Delete it for good. If it holds any days, `confirm` must repeat its name."""
        query = given(confirm=confirm)
        yield from self.request("DELETE", path_of(experiment), repeatable=False, params=query)
        self._forget(experiment)

    def audit(self, experiment: str | None = None) -> Steps[list[AuditEntry]]:
        return self._pages(AuditEntry, "/audit", "entries", experiment=experiment)

    def key_info(self) -> Steps[KeyInfo]:
        """What this client's key may do."""
        return self._call(KeyInfo, "GET", "/key")

    def _change(
        self, experiment: str, method: str, *route: str, **options: Any
    ) -> Steps[ExperimentInfo]:
        info = yield from self._call(ExperimentInfo, method, path_of(experiment, *route), **options)
        return self._noted(experiment, info)
