"""The webhook's serving certificate, read again when its files change."""

import logging
import ssl
from pathlib import Path

from scheduler_core.errors import InputError

log = logging.getLogger(__name__)


class Certificate:
    """A certificate and its key. A pair that cannot be used leaves the last one in force."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = certificate, key
        self._seen = self._contents()
        try:
            self._current = self._load()
        except OSError as error:
            raise InputError(self._fault(error)) from None

    def serve_with(self, context: ssl.SSLContext) -> None:
        """Have each handshake on a server's context use the latest pair."""

        def switch(connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> None:
            self.refresh()
            connection.context = self._current

        context.sni_callback = switch

    def refresh(self) -> None:
        """Load the pair if its files have changed."""
        if (contents := self._contents()) != self._seen:
            self._seen = contents
            try:
                self._current = self._load()
            except OSError as error:
                log.warning("The last certificate stays in force: %s", self._fault(error))
            else:
                log.info("Loaded a new certificate from %s", self._files[0])

    def _contents(self) -> list[bytes] | None:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return None

    def _load(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(*self._files, password="")
        return context

    def _fault(self, error: OSError) -> str:
        certificate, key = self._files
        return f"cannot use the certificate {certificate} with the key {key}: {error.strerror}"
