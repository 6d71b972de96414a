"""As much of the Hugging Face Hub as a download of one repository needs."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

COMMIT = "0123456789abcdef" * 2 + "01234567"


@contextlib.contextmanager
def hub(repository, files, before_get=lambda path: None):
    """Serve the files, a mapping of names to bytes. Yields the environment for a client."""
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    info = {"id": repository, "sha": COMMIT, "siblings": [{"rfilename": name} for name in files]}
    tree = [{"type": "file", "path": name, "size": len(data), "oid": digests[name]}
            for name, data in files.items()]
    pages = {f"/api/models/{repository}/revision/main": json.dumps(info).encode(),
             f"/api/models/{repository}/tree/{COMMIT}": json.dumps(tree).encode(),
             **{f"/{repository}/resolve/{COMMIT}/{name}": data for name, data in files.items()}}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            body = pages.get(self.path.partition("?")[0], b"")
            self.send_response(200 if body else 404)
            self.send_header("Content-Length", len(body))
            self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
            self.send_header("X-Repo-Commit", COMMIT)
            self.end_headers()
            return body

        def do_GET(self):
            before_get(self.path.partition("?")[0])
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                   "HF_HUB_DISABLE_UPDATE_CHECK": "1", "HF_HUB_DISABLE_TELEMETRY": "1",
                   "HF_HUB_DISABLE_XET": "1"}
        finally:
            server.shutdown()
