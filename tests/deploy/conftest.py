import pytest

from tests.deploy.containers import compose_config, compose_containers, fresh_secrets, manifests, pod_containers


@pytest.fixture(scope="session")
def secrets_folder(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture(scope="session")
def secrets(secrets_folder):
    return fresh_secrets(secrets_folder)


@pytest.fixture(scope="session")
def api_key(secrets):
    return secrets["TIMEOMNI_API_KEYS"].split(":")[1]


@pytest.fixture(scope="session")
def whole_compose(secrets, secrets_folder):
    return compose_config(secrets_folder, COMPOSE_PROFILES="gpu,monitoring", WITH_GPU="gpu")


@pytest.fixture(scope="session")
def containers_of(secrets, secrets_folder, whole_compose):
    def containers(platform, hardware):
        if platform == "kubernetes":
            return pod_containers(manifests(hardware), secrets)
        without_gpu = compose_config(secrets_folder, COMPOSE_PROFILES="monitoring")
        return compose_containers(whole_compose if hardware == "gpu" else without_gpu)

    return containers
