"""A warning that is logged when it begins, and can be shown for as long as it holds."""

import logging

log = logging.getLogger(__name__)


class OngoingWarning:
    text: str | None = None

    def set(self, text: str | None) -> None:
        """Log the text, unless it is the present one. None ends the warning."""
        if text and text != self.text:
            log.warning("%s", text)
        self.text = text
