"""What the tests of DRA share."""

from harness import dra, dra_audit
from harness.api import PODS, refusal_of
from harness.dra import CLAIMS, TEMPLATES
from harness.process import free_port, wait_for

from support import need
from teams_support import TeamsTest


class DraTest(TeamsTest):
    api_server_flags = dra.API_SERVER_FLAGS

    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        need("kube-controller-manager")
        dra.add_classes(cls.api)
        dra.allow_webhook(cls.plane)
        dra.start_controllers(cls.plane, "job-controller")

    def empty_cluster(self, lasting_processes):
        super().empty_cluster(lasting_processes)
        self.api.call("DELETE", f"{PODS}?gracePeriodSeconds=0")
        for kind in (dra.WEBHOOKS, dra.SLICES, dra.TAINT_RULES, TEMPLATES, CLAIMS):
            self.api.call("DELETE", kind)
        wait_for("the claims to go", lambda: not self.api.items(CLAIMS))

    def serve(self, settings=None, scheduler=True, flags=("--all-pods",), serve_flags=()):
        port = free_port()
        dra.add_webhook(self.api, port)
        self.start(settings=settings, scheduler=False,
                   serve_flags=[*dra.webhook_flags(port), *serve_flags])
        dra.wait_for_webhook(self.api, self.extender.process)
        if scheduler:
            self.scheduler = self.plane.start_scheduler(
                self.plane.scheduler_config(self.extender, *flags), dra.GATES)

    def claim(self, name, *requests, **more):
        self.api.call("POST", CLAIMS,
                      {"metadata": {"name": name}, "spec": dra.claim_spec(*requests, **more)})
        return name

    def template(self, name, *requests, **more):
        self.api.call("POST", TEMPLATES, {"metadata": {"name": name},
                                          "spec": {"spec": dra.claim_spec(*requests, **more)}})
        return name

    def claimant(self, name, *requests, constraints=(), **more):
        """A pod with a claim of its own name."""
        return dra.pod(name, self.claim(name, *requests, constraints=constraints), **more)

    def results(self, claim):
        return dra.results_of(self.api.call("GET", f"{CLAIMS}/{claim}"))

    def given(self, claim):
        return [f"{each['pool']}/{each['device']}" for each in self.results(claim)]

    def run_claim(self, name, *requests, **more):
        self.run_pod(self.claimant(name, *requests, **more))
        return self.given(name)

    def bound(self, name):
        try:
            return super().bound(name)
        except TimeoutError as error:
            raise AssertionError(refusal_of(self.get(name)), self.explain(name)) from error

    def explain(self, name):
        """The scheduler may have refused the pod before slicefit's watch shows it."""
        return wait_for(name, lambda: self.extender.call(f"/v1/explain?pod=default/{name}"))

    def assert_sound(self):
        self.assertEqual(dra_audit.given_twice(self.api), [])
        wait_for("every allocation to have its pod", lambda: not dra_audit.leaks(self.api))
