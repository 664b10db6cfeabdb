import contextlib
import functools
import shutil

import psutil
import pytest
from hypothesis import HealthCheck, settings
from support import KERNEL_MODES, kernels_as, running_lab

import blockstore
import minimr

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """No test touches the real user's keys or cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINIMR_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def cluster(private_folders):
    with minimr.Cluster(workers=2) as warm:
        yield warm


@pytest.fixture
def run(cluster):
    """`minimr.run` on real worker processes."""
    return functools.partial(minimr.run, cluster=cluster)


@pytest.fixture(params=KERNEL_MODES)
def kernels(request):
    with kernels_as(request.param):
        yield


@pytest.fixture
def store(tmp_path, monkeypatch):
    """An embedded store of this test's own, which bs:/// names."""
    monkeypatch.setenv("MINIMR_HOME", str(tmp_path / "home"))
    return blockstore.connect()


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    with running_lab(tmp_path_factory, 3) as running:
        yield running


@pytest.fixture
def hosts(machines, store):
    """Three hosts behind SSH, which see none of the test's files. hosts.toml lists them."""
    machines.hosts_file("hosts.toml", head='name = "lab"\n[store]\nheartbeat = 0.2\ndead_after = 5')
    yield machines.hosts
    for host in machines.hosts:
        host.mend()
        for process in host.processes():
            with contextlib.suppress(psutil.Error):
                process.kill()
        shutil.rmtree(host.home / ".local", ignore_errors=True)
