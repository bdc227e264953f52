"""Stands between slicefit and the real API server, and misbehaves on request."""

import contextlib
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(OSError):
            super().handle()

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def relay(self):
        faults = self.server
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: self.headers[name] for name in ("Authorization", "Content-Type")
                   if name in self.headers}
        upstream = faults.api.connect()
        faults.methods.add(self.command)

        def forward(method=self.command, path=self.path):
            time.sleep(0 if method == "GET" else faults.write_seconds)
            with contextlib.closing(upstream):
                upstream.request(method, path, body, headers)
                response = upstream.getresponse()
                return response.status, response.read()

        if faults.forbids(self.path):
            upstream.close()
            self.answer(403, b"{}")
        elif "watch=true" in self.path:
            self.relay_watch(upstream, headers)
        elif "/binding" in self.path:
            self.answer(*faults.on_binding(json.loads(body)["metadata"]["name"], forward))
        elif "/eviction" in self.path:
            self.answer(*faults.on_eviction(json.loads(body)["metadata"]["name"], forward))
        else:
            (faults.patches if self.command == "PATCH" else faults.reads).wait()
            self.answer(*forward())

    def relay_watch(self, upstream, headers):
        faults = self.server
        pods = self.path.startswith("/api/v1/pods")
        if pods and faults.expire_next_watch:
            faults.expire_next_watch = False
            event = {"type": "ERROR", "object": {"kind": "Status", "code": 410}}
            return self.answer(200, json.dumps(event).encode() + b"\n")
        self.close_connection = True
        with contextlib.closing(upstream):
            upstream.request("GET", self.path, headers=headers)
            response = upstream.getresponse()
            faults.watches.append((pods, self.connection, upstream.sock))
            self.send_response(response.status)
            self.end_headers()
            for line in response:
                if pods and faults.loses(json.loads(line)):
                    continue
                if pods:
                    faults.pod_events.wait()
                    time.sleep(faults.pod_lag_seconds)
                self.wfile.write(line)

    do_GET = do_POST = do_PUT = do_PATCH = relay


class FaultProxy(ThreadingHTTPServer):
    """Clear `pod_events`, `reads` or `patches` to hold those back, and set it to let them go."""

    request_queue_size = 256

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), Relay)
        self.api = api
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pod_events, self.reads, self.patches = (threading.Event() for _ in range(3))
        self.let_all_go()
        self.pod_lag_seconds = self.write_seconds = 0
        self.expire_next_watch = False
        self.on_binding = self.on_eviction = lambda name, forward: forward()
        self.loses = lambda event: False
        self.forbids = lambda path: False
        self.watches = []
        self.methods = set()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, *_):
        pass  # Connections are cut on purpose.

    def let_all_go(self):
        for gate in (self.pod_events, self.reads, self.patches):
            gate.set()

    def cut_watches(self, pods_only=True):
        for pods, *ends in list(self.watches):
            for end in ends if pods or not pods_only else []:
                with contextlib.suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.let_all_go()
        self.cut_watches(pods_only=False)
        self.shutdown()
        self.server_close()
