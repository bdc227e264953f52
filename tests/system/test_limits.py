"""What keeps callers out, or from starving the scheduler."""

import contextlib
import http.client
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

from harness import SLICEFIT, objects
from harness.api import NODES
from harness.control_plane import openssl
from harness.extender import Extender, slicefit
from harness.process import Process, free_port

from support import ClusterTest, FolderTest, whole

MIB = 1 << 20


class Limits(FolderTest):
    def setUp(self):
        super().setUp()
        nodes = self.write("nodes.csv", "sn,cpu_milli,memory_mib,gpu,model\nn,64000,1000,8,A30\n")
        self.extender = Extender(self.folder, ["--nodes", nodes])
        self.addCleanup(self.extender.process.kill)

    def connect(self):
        return self.enterContext(socket.create_connection(("127.0.0.1", self.extender.port), 20))

    def assert_serves(self):
        self.assertEqual(self.extender.filter(whole("a"), ["n"])["NodeNames"], ["n"])

    def test_endless_heads_and_chunk_lines_are_cut_off(self):
        post = b"POST /filter HTTP/1.1\r\n"
        for start, filler in ((b"GET /", b"a"), (post + b"A: ", b"a"), (post, b"A: b\r\n"),
                              (post + b"Transfer-Encoding: chunked\r\n\r\n", b"0")):
            client = self.connect()
            client.sendall(start + filler * (20_000 // len(filler)))
            self.assertIn(b"431 Request Header Fields Too Large", client.recv(1000))
        self.assert_serves()

    def test_idle_and_slow_clients_do_not_keep_the_scheduler_out(self):
        kept = http.client.HTTPConnection("127.0.0.1", self.extender.port, timeout=20)
        self.addCleanup(kept.close)

        def healthy():
            kept.request("GET", "/healthz")
            return kept.getresponse().read() == b"ok\n"

        self.assertTrue(healthy())
        clients = [self.connect() for _ in range(700)]
        for client in clients[-300:]:
            client.sendall(b"POST /filter HTTP/1.1\r\nContent-Length: 100\r\n\r\n{")
        self.assert_serves()
        self.assertTrue(healthy())
        self.assertEqual(clients[0].recv(1), b"")

    def test_many_large_bodies_share_one_budget(self):
        clients = [self.connect() for _ in range(8)]
        for client in clients:
            client.sendall(b"POST /filter HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s"
                           % (60 * MIB + 1, b" " * (60 * MIB)))
        self.assert_serves()
        for client in clients:
            client.sendall(b" ")
        with ThreadPoolExecutor(8) as pool:
            statuses = set(pool.map(lambda client: client.recv(12)[-3:], clients))
        self.assertEqual(statuses, {b"400", b"503"})

    def test_a_client_that_expects_a_100_gets_it(self):
        client = self.connect()
        client.sendall(b"POST /bind HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
        self.assertIn(b"100 Continue", client.recv(1000))


class MutualTls(ClusterTest, FolderTest):
    def issue(self, name, *flags):
        pair = self.folder / f"{name}.crt", self.folder / f"{name}.key"
        openssl("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
                "-nodes", "-out", pair[0], "-keyout", pair[1], "-subj", f"/CN={name}", *flags)
        return pair

    def test_the_scheduler_gets_in_and_nobody_else(self):
        ca, ca_key = self.issue("ca")
        signed = ("-CA", ca, "-CAkey", ca_key)
        own = self.issue("slicefit", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
        scheduler = self.issue("scheduler", *signed)
        port = free_port()
        serve = ["serve", "--kubeconfig", self.plane.extender_kubeconfig, "--listen",
                 f"127.0.0.1:{port}", "--tls-cert", own[0], "--tls-client-ca", ca]
        self.assert_refused(serve, "go together")
        self.assert_refused([*serve, "--tls-key", ca_key], "ca.key for TLS")
        self.api.call("POST", NODES, objects.stock_node("n", 1))
        server = Process([SLICEFIT, *serve, "--tls-key", own[1]], self.folder / "log")
        self.plane.processes.append(server)

        def is_ready(pair):
            context = ssl.create_default_context(cafile=ca)
            if pair:
                context.load_cert_chain(*pair)
            client = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=20)
            with contextlib.closing(client):
                client.request("GET", "/readyz")
                return client.getresponse().status == 200

        server.wait_until("slicefit", lambda: is_ready(scheduler))
        for pair in (None, self.issue("stranger")):
            self.assertRaises(OSError, is_ready, pair)
        self.plane.start_scheduler(slicefit(
            "scheduler-config", "--url", f"https://127.0.0.1:{port}", "--tls-ca", ca, "--tls-cert",
            scheduler[0], "--tls-key", scheduler[1], "--kubeconfig",
            self.plane.scheduler_kubeconfig))
        self.assertEqual(self.run_pod(whole("a")), "n")
