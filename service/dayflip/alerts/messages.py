"""An alert's body, in each form, and its signature."""

import html
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from standardwebhooks import Webhook

from dayflip.alerts.records import Format
from dayflip.alerts.standing import Event

Payload = Mapping[str, Any]


def payload(event: Event, experiment: str, version: int, now: datetime) -> Payload:
    data = {"experiment": experiment, "version": version, "text": event.text, **event.details}
    return {"type": event.type, "timestamp": now.isoformat(), "data": data}


def trial() -> Payload:
    data = {"experiment": None, "text": "This is a test of dayflip's alerts."}
    return {"type": "test", "timestamp": datetime.now(UTC).isoformat(), "data": data}


def body_of(payload: Payload, form: Format) -> bytes:
    if form == "slack":
        text = ": ".join(filter(None, (payload["data"]["experiment"], payload["data"]["text"])))
        # Escaped and unformatted, so that a name such as <!channel> stays text.
        payload = {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}
    return json.dumps(payload).encode()


def signed_headers(alert_id: str, body: bytes, secret: str) -> dict[str, str]:
    """Signed at each attempt, since receivers refuse an old timestamp."""
    now = datetime.now(UTC)
    return {
        "content-type": "application/json",
        "webhook-id": alert_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(alert_id, now, body.decode()),
    }
