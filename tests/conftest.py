import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import HealthCheck, settings

from support.broker import Mosquitto, Subscriber
from support.data import SHARED
from support.synthetic import synthetic_model_bytes

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("SOILFUSE_NO_SKIPS"):
        report.outcome = "failed"
    return report


QUICK_FILES = (
    *(
        "axes",
        "amptek",
        "bruker_disorder",
        "files",
        "file_variants",
        "gnss",
        "ocean_models",
        "sciaps_asd_ocean",
        "visnir_drivers",
        "wire_parsers",
    ),
    *("exported_tables", "id_column", "pls", "prepare", "preprocessing", "streaming", "tables"),
    *("facts", "track", "field_model", "valued_surveys", "lab_values", "rules", "page_parts"),
)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.stem.removeprefix("test_") in QUICK_FILES:
            item.add_marker(pytest.mark.quick)


@pytest.fixture(scope="session")
def data():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared/data")
    return SHARED


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "synthetic.onnx"
    path.write_bytes(synthetic_model_bytes())
    return path


@pytest.fixture
def mosquitto(tmp_path):
    if not Mosquitto.program:
        pytest.skip("needs Mosquitto")
    with Mosquitto(tmp_path / "broker") as broker:
        yield broker


@pytest.fixture
def subscriber(mosquitto):
    with Subscriber(mosquitto.port) as listening:
        yield listening


@pytest.fixture
def browser():
    from support.browser import chromium

    with chromium() as launched:
        yield launched
