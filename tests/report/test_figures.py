import dataclasses

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from report import records

from estimable.errors import SettingsError
from estimable.report import figures
from estimable.report.figures.gallery import gallery
from estimable.report.figures.shape import singular_values_size
from estimable.report.reading import Checked
from estimable.results.check import Quantity


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure(layout="constrained")).figure.add_subplot()


def is_of_a_check(draw):
    return draw.__annotations__["report"] is Checked


def artists(ax):
    return {artist.get_label(): artist for artist in (*ax.lines, *ax.collections)}


@pytest.mark.parametrize(
    "name", [name for name in figures.__all__ if is_of_a_check(getattr(figures, name))]
)
def test_each_figure_draws_on_the_axes_given_and_labels_them(name, ax):
    settings, windows = matplotlib.rcParams.copy(), pyplot.get_fignums()
    assert getattr(figures, name)(records.unobservable(), ax=ax) is ax
    ax.figure.draw_without_rendering()
    assert ax.get_title()
    assert ax.get_xlabel()
    assert ax.has_data()
    assert (matplotlib.rcParams.copy(), pyplot.get_fignums()) == (settings, windows)


def test_without_axes_pyplot_can_show_the_figure():
    figure = figures.rmse(records.build()).figure
    assert figure.number in pyplot.get_fignums()
    pyplot.close(figure)


def test_rmse_stands_beside_the_bound(ax):
    report = records.build()
    lines = artists(figures.rmse(report, "sd_x", ax))
    np.testing.assert_allclose(lines["Cramér-Rao sd"].get_ydata(), 0.4 / np.sqrt([4, 12, 50]))
    expected = [[h.T, h.estimators["joint"].parameters["sd_x"].rmse] for h in report]
    np.testing.assert_array_equal(lines["joint"].get_xydata(), expected)


def test_a_wild_estimate_is_marked_and_does_not_squash_the_rest(ax):
    report = records.build()
    values = report.arrays[12].estimates["likelihood"].parameters[:, 2]
    values[5] = 1e9
    drawn = artists(figures.estimates(report, "loading", 12, ax=ax))
    assert drawn["beyond the edge"].get_offsets()[:, 0].tolist() == [5]
    assert drawn["fit on a bound"].get_offsets().tolist() == [[1, values[1]]]
    assert len(drawn["likelihood estimate"].get_offsets()) == 57
    assert ax.get_ylim()[1] < 20


def test_spread_is_in_units_of_the_bound(ax):
    report = records.build()
    truth = np.array(list(records.TRUTH.values()))
    medians = np.nanmedian(report.arrays[50].estimates["joint"].parameters, axis=0)
    drawn = artists(figures.spread(report, ax=ax))["joint"].get_xdata()
    np.testing.assert_allclose(drawn, (medians - truth) / (truth / np.sqrt(50)))


def test_a_flat_direction_names_its_parameters(ax):
    figures.singular_values(records.unobservable(), ax=ax)
    assert ax.texts[-1].get_text() == "0.71 sd_x + 0.71 loading"
    assert artists(ax)["flat"].get_xydata().tolist() == [[1e-15, 4]]


def test_a_design_of_one_dimension(ax):
    report = records.build()
    points = report.arrays[4].design[:, :1]
    report.arrays[4] = dataclasses.replace(report.arrays[4], design=points)
    drawn = figures.design_points(report, 4, ax).collections[0].get_offsets()
    np.testing.assert_array_equal(drawn[:, 0], points[:, 0])


def test_the_least_well_determined_parameter_is_the_default(ax):
    report = records.build()
    vague = {"sd_y": Quantity(truth=0.7, observable=True, crlb_sd=5)}
    report = records.changed(report, parameters=report[50].parameters | vague)
    assert figures.profile(report, ax=ax).get_title() == "sd_y"


def test_the_labels_of_twenty_directions_neither_overlap_nor_run_off(ax):
    report = records.crowded(estimators=())
    ax.figure.set_size_inches(singular_values_size(report[50]))
    figures.singular_values(report, ax=ax).figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 20
    assert max(box.x1 for box in boxes) < ax.figure.bbox.x1


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: figures.estimates(records.build(estimators=())), "without --quick"),
        (lambda: figures.rmse(records.build(), "rho"), "no errors for 'rho'.\nChoose"),
        (lambda: figures.estimates(records.unobservable(), "sd_x"), "no estimates for 'sd_x'"),
        (lambda: figures.posterior_surface(records.build()), "no posterior surface"),
        (lambda: figures.profile(records.build(), T=5), "no T = 5"),
    ],
)
def test_what_cannot_be_drawn_is_explained_before_a_window_opens(draw, message):
    windows = pyplot.get_fignums()
    with pytest.raises(SettingsError, match=message):
        draw()
    assert pyplot.get_fignums() == windows


@pytest.mark.filterwarnings("error")
def test_names_are_never_read_as_mathematics():
    pictures = list(gallery(records.oddly_named()))
    assert len(pictures) == 7
    assert all(picture.png.startswith(b"\x89PNG") for picture in pictures)


def test_saved_figures_do_not_depend_on_the_users_settings():
    usual = next(gallery(records.build()))
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "font.size": 30}):
        assert next(gallery(records.build())) == usual
        assert matplotlib.rcParams["text.usetex"]


def test_an_error_that_barely_falls_looks_level(ax):
    before, after = ({"a": Quantity(truth=1, observable=True, crlb_sd=s)} for s in (0.251, 0.25))
    report = records.changed(records.build(estimators=(), parameters=before), parameters=after)
    low, high = figures.rmse(report, ax=ax).get_ylim()
    assert low < 0.25 < high
    assert high / low == pytest.approx(2)
