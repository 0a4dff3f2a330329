"""The calls that say where alerts go, and read those that were raised."""

from urllib.parse import quote

from dayflip.alerts.records import Alert, Attempt, EventType, Format, NewTarget, Target, Targets
from dayflip.client.calls import BaseCalls
from dayflip.client.sending import Steps

TARGETS = "/alerts/targets"


class AlertCalls(BaseCalls):
    def add_alert_target(
        self,
        name: str,
        url: str,
        *,
        format: Format = "standard",
        experiments: list[str] | None = None,
        events: list[EventType] | None = None,
    ) -> Steps[NewTarget]:
        """Send alerts to `url` from now on. The answer has the signing secret, only this once."""
        body = {"name": name, "url": url, "format": format}
        filters = {"experiments": experiments, "events": events}
        return self._call(NewTarget, "POST", TARGETS, repeatable=False, json=body | filters)

    def alert_targets(self) -> Steps[list[Target]]:
        return (yield from self._call(Targets, "GET", TARGETS)).targets

    def try_alert_target(self, target: str) -> Steps[Attempt]:
        """Send one message now to the target with this id, and say how it went."""
        return self._call(Attempt, "POST", f"{_path(target)}/test", repeatable=False)

    def remove_alert_target(self, target: str) -> Steps[None]:
        yield from self.request("DELETE", _path(target), repeatable=False)

    def alerts(self, experiment: str | None = None) -> Steps[list[Alert]]:
        """Newest first."""
        return self._pages(Alert, "/alerts", "alerts", experiment=experiment)


def _path(target: str) -> str:
    return f"{TARGETS}/{quote(target, safe='')}"
