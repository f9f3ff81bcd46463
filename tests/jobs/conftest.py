import pytest

from dpbook.report import Plot


@pytest.fixture(autouse=True, scope="module")
def plots_are_not_rasterised():
    """That is most of the time of a small job. `tests/book/test_reports.py` looks at them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Plot, "png", lambda self: "")
        yield
