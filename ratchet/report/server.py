"""The dashboard, live. It answers only GET, only on loopback, and only to a browser that asked for loopback."""

import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from ratchet import codec
from ratchet.commands.activity import activity, budget_text, phase_text, worker_name, worker_text
from ratchet.errors import InputError, RatchetError
from ratchet.report.data import ReportData
from ratchet.report.page import page
from ratchet.rows.progress import thinned


class Dashboard(ThreadingHTTPServer):
    def __init__(self, data: ReportData, port: int) -> None:
        self.data, data.stays_here = data, True
        self._lock = threading.Lock()
        try:
            super().__init__(("127.0.0.1", port), _Request)
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}. Pick another with --port.") from None

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/"

    def answer(self, path: str, seen: str | None) -> tuple[HTTPStatus, str, bytes, str]:
        """The status, the media type, the body and the version of the rows."""
        data = self.data
        with self._lock:
            data.ledger.refresh()
            version = f'"{len(data.ledger)}"'
            if path == "/":
                text = page(data.name, data.view(data.rows()), {}, live=version)
                return HTTPStatus.OK, "text/html", text.encode(), version
            if path == "/activity":
                return HTTPStatus.OK, "application/json", codec.encode(_activity(data)), version
            if path == "/view" and seen == version:
                return HTTPStatus.NOT_MODIFIED, "application/json", b"", version
            if path == "/view":
                return HTTPStatus.OK, "application/json", codec.encode(data.view(data.rows())), version
            if path.startswith("/rows/") and (rows := data.ledger.newest(1, id=path.removeprefix("/rows/"))):
                detail = data.row_views(data.rows((rows[0].id,)))[rows[0].id]
                return HTTPStatus.OK, "application/json", codec.encode(detail), version
        return HTTPStatus.NOT_FOUND, "text/plain", b"There is no such page.", version


def _activity(data: ReportData) -> dict[str, object]:
    now, state = activity(data.folder), data.ledger.state
    running = [(worker_name(worker), worker.run) for worker in now.workers if worker.run and worker.run.curve]
    curves = {name: run.curve for name, run in running}
    if running and state:
        theirs = data.ledger.earlier(state.series, state.checkpoint.tree)
        for run in [run for run in theirs if run.curve and run.tier == running[0][1].tier][-1:]:
            curves["checkpoint"] = thinned(run.curve)
    return {
        "state": "measuring" if now.state == "idle" and now.workers else now.state,
        "headline": phase_text(now),
        "lines": [*filter(None, [budget_text(now)]), *map(worker_text, now.workers)],
        "curves": curves,
    }


class _Request(BaseHTTPRequestHandler):
    server: Dashboard
    timeout = 30

    def do_GET(self) -> None:
        # A web page can point its own name at 127.0.0.1, but it cannot change the name that the browser sends.
        # Any port will do, so that an SSH tunnel works.
        if self.headers.get("Host", "").lower().rsplit(":", 1)[0] not in ("127.0.0.1", "localhost"):
            self._send(HTTPStatus.FORBIDDEN, "text/plain", f"Open {self.server.url} instead.".encode())
            return
        try:
            self._send(*self.server.answer(unquote(urlsplit(self.path).path), self.headers.get("If-None-Match")))
        except RatchetError as error:
            self._send(HTTPStatus.INTERNAL_SERVER_ERROR, "text/plain", str(error).encode(errors="replace"))
        except ConnectionError:
            pass  # the tab was closed

    def _send(self, status: HTTPStatus, media: str, body: bytes, version: str = '""') -> None:
        self.send_response(status)
        for name, value in {
            "Content-Type": f"{media}; charset=utf-8",
            "Content-Length": str(len(body)),
            "ETag": version,
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
            "Cross-Origin-Resource-Policy": "same-origin",
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass
