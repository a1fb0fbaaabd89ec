import os
import re
import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import settings

from ratoon.config import Config
from ratoon.stores import Stores
from ratoon_cli.processes import child
from ratoon_edge.photo import decode
from ratoon_gateway.server import serving
from ratoon_sim import synthetic
from ratoon_trainer.execution import train_now
from tests.harness import Plants, eventually

pytest_plugins = ["tests.servers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(monkeypatch, tmp_path):
    """No test reaches a developer's own stores, or the network."""
    for name in [name for name in os.environ if name.startswith("RATOON_") and not name.startswith("RATOON_TEST_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("RATOON_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("RATOON_THREADS", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings for a very small network, briefly trained on synthetic leaves that no test uses."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    torch.set_num_threads(1)
    model = timm.create_model("test_resnet")
    species = torch.arange(640) % 8
    pixels = np.stack([decode(synthetic.draw(int(kind), 5000 + n), 32, 32) for n, kind in enumerate(species)])
    images = torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1
    optimiser = torch.optim.Adam(model.parameters(), 3e-3)
    for batch in torch.randint(640, (80, 32)):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(model(images[batch]), species[batch]).backward()
        optimiser.step()
    weights = tmp_path_factory.mktemp("weights") / "tiny.safetensors"
    safetensors.torch.save_file(model.state_dict(), weights)
    student = {"backbone": "test_resnet", "backbone_weights": str(weights), "image_size": 32}
    return student | {"teacher": "test_resnet", "teacher_weights": str(weights), "teacher_size": 32, "deep_steps": 20}


@pytest.fixture
def stores():
    with Stores() as opened:
        yield opened


@pytest.fixture(params=["sqlite", "postgresql"])
def either_database(request, isolated, monkeypatch):
    """Name this before `stores` or `plants` to run a test on both databases."""
    if request.param == "postgresql":
        monkeypatch.setenv("RATOON_DATABASE_URL", request.getfixturevalue("postgres_url"))


@pytest.fixture
def plants(stores):
    """An empty project behind a real gateway, with no worker."""
    with serving(stores) as url:
        yield Plants(stores, url).create()


@pytest.fixture(scope="session")
def photo_folder(tmp_path_factory):
    return synthetic.write_folder(tmp_path_factory.mktemp("photos"), species=4, photos=25)


@pytest.fixture(scope="session")
def released_home(tmp_path_factory, tiny, photo_folder):
    config = Config.model_construct(home=tmp_path_factory.mktemp("released"))
    with Stores(config) as opened:
        Plants(opened).create(**tiny, strategy="refit", increment_size=20).import_folder(photo_folder)
        assert train_now(opened, "plants", {})["released"]
    return config.home


@pytest.fixture
def released(released_home, tmp_path):
    """Like `plants`, with four species imported as one increment, and version 1 released."""
    shutil.copytree(released_home, tmp_path / "home")
    with Stores() as opened, serving(opened) as url:
        yield Plants(opened, url)


@pytest.fixture(scope="session")
def artifact(released_home):
    with Stores(Config.model_construct(home=released_home)) as opened:
        return Plants(opened).artifact()


@pytest.fixture
def leaves(plants):
    """An empty project that counts, beside `plants`."""
    return Plants(plants.stores, plants.root, "leaves").create(task="count")


@pytest.fixture
def start(tmp_path):
    """Starts a command, and returns its process and, if it listens, its URL."""
    with ExitStack() as stack:

        def start(command, *arguments):
            log = tmp_path / f"{command}.log"
            process = stack.enter_context(child(command, *arguments, output=stack.enter_context(log.open("wb"))))
            listens = "--port" in arguments
            return process, listens and eventually(lambda: re.search(r"listening on (\S+)\n", log.read_text()))[1]

        yield start
