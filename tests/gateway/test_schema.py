"""Schemathesis sends every route valid and invalid requests, drawn from the gateway's own description."""

import os
from collections import Counter
from contextlib import suppress

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable

from ratoon.stores import Stores
from ratoon.upkeep import backups
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from tests.harness import Plants

EXAMPLES = int(os.environ.get("RATOON_TEST_EXAMPLES", 12))


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_no_request_gets_a_server_error(either_database, released_home, tmp_path, mode):
    with Stores() as stores, serving(stores) as url, httpx.Client(base_url=url, verify=False, timeout=60) as http:
        backups.restore(stores, released_home, lambda *_: None)
        plants, statuses, failures = Plants(stores, url), Counter(), []
        schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
        # Deletions come last, so that the others find something to work on.
        for operation in sorted(
            (one.ok() for one in schema.get_all_operations()), key=lambda one: one.method == "delete"
        ):
            known = plants.upload(synthetic.draw(0, statuses.total()), label="new").json().get("id")
            token = plants.token("enrol" if operation.path.endswith("}/devices") else "admin")

            @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
            @given(operation.as_strategy(generation_mode=mode), st.booleans())
            def attempt(token, known, case, is_real):
                case.path_parameters.update({"name": "plants"} if "name" in case.path_parameters else {})
                if is_real and known and "/observations/{id}" in case.path:
                    case.path_parameters["id"] = known
                if is_real and isinstance(case.body, dict) and "image" in case.body:
                    case.body["image"] = [synthetic.draw(1, statuses.total())]
                answer = case.call(url, headers={"Authorization": f"Bearer {token}"})
                statuses[answer.status_code] += 1
                failures.extend([case.as_curl_command()] * (answer.status_code >= 500))

            with suppress(Unsatisfiable):
                attempt(token, known)
    print(dict(statuses))
    assert failures == []
    assert statuses[200] > EXAMPLES and statuses[422] > 0
