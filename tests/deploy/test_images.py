import json
import re
import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.deploy.containers import Container, Host, manifests, pod_templates
from tests.deploy.environments import ROOT, UV, assert_forecasts, lend_torch, run, without_torch
from tests.deploy.images import replay, stage, stages

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEEDS = {canonicalize_name(Requirement(line).name) for line in PROJECT["dependencies"]}


def installed(venv):
    return {canonicalize_name(item["name"]) for item in json.loads(run(UV, "pip", "list", "-p", venv, "--format=json"))}


@pytest.mark.parametrize("target", ["slim", "cpu", "cuda", "vllm"])
def test_an_image_does_not_run_as_root(target):
    assert int(stage(target).last("USER")) > 0


def test_every_image_is_pinned_to_a_release(whole_compose):
    images = {each.base for each in stages().values()}
    images |= {service["image"] for service in whole_compose["services"].values() if "image" in service}
    images |= {template["spec"]["containers"][0]["image"] for template in pod_templates(manifests("gpu")).values()}
    assert [image for image in images if not re.search(r":v?\d+\.\d+\.\d+", image)] == []
    assert len({image.split(":")[0] for image in images}) == len(images), "an image is there in two versions"


def test_the_images_hold_the_versions_that_are_tested():
    dockerfile, makefile = (ROOT / "Dockerfile").read_text(), (ROOT / "Makefile").read_text()
    assert set(re.findall(r"torch==\S+", dockerfile)) == set(re.findall(r"torch==\S+", makefile))
    assert PROJECT["optional-dependencies"]["vllm"] == [f"vllm=={stage('vllm').base.split(':v')[1]}"]
    assert f"TAG ?= {PROJECT['version']}\n" in makefile
    gateway = pod_templates(manifests("cpu"))["gateway"]["spec"]["containers"][0]
    assert gateway["image"].endswith(f":{PROJECT['version']}")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """The environment of a target. Where it has torch, this machine's build stands in for the image's."""
    built = {}

    def environment(target):
        if target not in built:
            root = tmp_path_factory.mktemp(target)
            has_torch = target in ("cpu", "cuda")
            built[target] = replay(target, root, **({"UV_EXCLUDE": str(without_torch(root))} if has_torch else {}))
            if has_torch:
                lend_torch(built[target])
        return built[target]

    return environment


@pytest.mark.slow
def test_the_slim_image_has_every_dependency_but_those_that_need_torch(image):
    assert NEEDS - installed(image("slim")) == {"torch", "diffusers", "transformers"}


@pytest.mark.slow
def test_the_cpu_image_serves_alone(image, stack):
    container = Container.of_image("cpu", [], {}, [])
    host = Host(stack, {"cpu": container}, {"cpu": image("cpu") / "bin/timeomni"})
    host.start_all("cpu")
    assert_forecasts(host.processes["cpu"].url)


@pytest.mark.slow
def test_the_manifests_serve_a_forecast_from_the_images(image, containers_of, api_key, stack):
    """The gateway and the cpu role run with no torch. The CUDA image's own command is the diffusion worker."""
    containers = containers_of("kubernetes", "cpu")
    assert containers["diffusion"].command == Container.of_image("cuda", [], {}, []).command
    assert containers["gateway"].command == Container.of_image("slim", [], {}, []).command
    targets = {"gateway": "slim", "cpu": "slim", "reasoner": "cpu", "diffusion": "cuda"}
    host = Host(stack, containers, {name: image(target) / "bin/timeomni" for name, target in targets.items()})
    host.start_all("redis")
    host.start_all(*targets)
    assert_forecasts(host.processes["gateway"].url, api_key)


@pytest.mark.slow
def test_the_vllm_image_gains_the_plugin_and_nothing_else(image):
    assert installed(image("vllm")) == {"timeomni"}
    script = "import importlib.metadata as m; print(m.entry_points(group='vllm.general_plugins')['timeomni'].load())"
    assert "function register" in run(image("vllm") / "bin/python", "-c", script)
