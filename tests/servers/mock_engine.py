"""As much of the Docker Engine API as testcontainers needs to start and remove a container."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingUnixStreamServer

_LOG_LINE = b"Waiting for connections\n"


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = re.sub(r"^/v[\d.]+|\?.*", "", self.path)
        engine = self.server
        engine.requests.append(f"{self.command} {path}")
        if path == "/containers/create":
            engine.created.append(json.loads(body))
            engine.port = engine.run(engine.created[-1])
        answer = _LOG_LINE if path.endswith("/logs") else json.dumps(self._anything()).encode()
        self.send_response(200)
        self.end_headers()
        if not (path.startswith("/exec/") and path.endswith("/start")):
            self.wfile.write(answer)

    do_GET = do_POST = do_DELETE = handle_request

    def _anything(self):
        """One document that answers every question."""
        published = [{"HostIp": "127.0.0.1", "HostPort": str(self.server.port)}]
        return {
            "ApiVersion": "1.47",
            "Id": "mock",
            "ExitCode": 0,
            "Config": {"Tty": True},
            "State": {"Status": "running"},
            "NetworkSettings": {"Ports": {"5432/tcp": published, "27017/tcp": published}},
        }

    def log_message(self, *arguments):
        pass


@contextmanager
def mock_engine(socket_path, run):
    """`run(container)` gets each created container's settings, and returns the port to publish."""
    with ThreadingUnixStreamServer(str(socket_path), _Handler) as engine:
        engine.run, engine.port, engine.created, engine.requests = run, 0, [], []
        threading.Thread(target=engine.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield engine
        finally:
            engine.shutdown()
