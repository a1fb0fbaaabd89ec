import json
import shlex

import httpx

from ratoon_edge.device import Device
from ratoon_sim import synthetic
from tests.deploy.local_stack import local_stack


def test_up_seeds_the_demo_once_and_what_a_device_sends_outlasts_a_power_cut(tmp_path, tiny):
    settings = {"RATOON_DEMO_SETTINGS": " ".join(f"{name}={value}" for name, value in tiny.items())}

    def ratoon(*arguments):
        return json.loads(stack.execute("gateway", "ratoon", *arguments, "--json"))

    with local_stack(tmp_path) as (stack, disk):
        with stack.up(**settings) as printed:
            assert "lost 0." in printed["fleet"]
            assert "8 of 8 simulated devices run the last version" in printed["fleet"]
            assert f"Ratoon is at {stack.url}," in printed["fleet"]
            seeded = ratoon("status", "synthetic-demo")
            assert seeded["version"] == 3
            assert [run["trigger"] for run in seeded["runs"]] == ["increment", "increment", "manual"]

            advice = shlex.split(printed["fleet"].rpartition("docker compose exec")[2])
            admin = {"Authorization": f"Bearer {stack.execute(*advice).strip()}"}
            queue = f"{stack.url}/v1/projects/synthetic-demo/review-queue"
            assert httpx.get(queue, headers=admin).json()["items"] == []
            tokens = ratoon("token", "list", "synthetic-demo")

        with stack.up(**settings) as printed:
            assert "seeded already" in printed["fleet"]
            assert ratoon("status", "synthetic-demo") == seeded
            assert ratoon("token", "list", "synthetic-demo") == tokens

            # The model that it fetches has outlasted the restart of every store.
            key = ratoon("token", "create", "synthetic-demo", "--role", "enrol")
            with Device(tmp_path / "device", key["url"], enrolment_key=key["token"]) as device:
                device.capture(synthetic.draw(0, 1000))
                report = device.sync()
                assert (report.errors, report.uploaded, device.version) == ([], 1, 3)
            assert len(httpx.get(queue, headers=admin).json()["items"]) == 1

        if disk.is_mounted():
            disk.cut_power()
            with stack.up(**settings):
                assert json.loads(stack.execute("worker", "ratoon", "check", "--json"))["ok"]
