"""Recording.layers() and Schema."""

import random
import threading

import pytest

import fastlsprof
from fastlsprof import Schema, _core, scope
from fastlsprof._analysis.layers.schema import resolve_schema
from support.layer_cases import live, trace_of, values_of
from support.model import recording_of
from support.scope_recordings import ManualScopes

# For each shape, every bucket's total and self time.
CASES = {
    "LA_PP(LR_PP)": {"LA_PP": (7, 5), "LR_PP": (2, 2)},
    "LC_PTR, [SW]LC_PCO": {"LC_PE": (3, 3), "LC_PTR": (1, 1), "LC_PCO": (2, 2)},
    "LR_PE(LC_PCO)": {"LR_PE": (7, 5), "LC_PE": (2, 2), "LC_PCO": (2, 2)},
    "LR_PE(LR_PE)": {"LR_PE": (7, 7)},
    "LR_PC(LI_PI(LI_PI))": {"LR_PC": (17, 17), "LI_PI": (14, 14)},
    "LI_PC([SUB]LR_PC)": {"LR_PC": (2, 2), "LI_PC": (5, 5)},
    "LR_PP(LR_PI)": {"LR_PI": (2, 2), "LR_PP": (5, 5)},
    "LR_PP(LU_PU)": {"LR_PP": (7, 7)},
    "LR_PE(LC_PCO(LC_PCO))": {"LR_PE": (31, 17), "LC_PE": (14, 14), "LC_PCO": (14, 14)},
    "LA_PE(LA_PR)": {"LA_PE": (7, 7), "LA_PR": (2, 2)},
    "LA_PE(LR_PE(LR_PIO(LI_PIO)))": {
        "LA_PE": (127, 65),
        "LR_PE": (62, 54),
        "LR_PIO": (28, 20),
        "LI_PE": (8, 8),
        "LI_PIO": (8, 8),
    },
    "LI_PC(LI_PC([SUB]LR_PC))": {"LR_PC": (4, 4), "LI_PC": (27, 27)},
    "LA_PO(LA_PP, [SW]LA_PC)": {"LA_PO": (31, 25), "LA_PP": (2, 2), "LA_PC": (4, 4)},
    "LA_PC(LR_PC, LR_PT)": {"LA_PC": (23, 21), "LA_PT": (8, 0), "LR_PC": (2, 2), "LR_PT": (8, 8)},
    "LR_PC(LI_PC([SUB]LR_PC))": {"LR_PC": (31, 21), "LI_PC": (10, 10)},
    "LA_PP(LR_PP(LR_PI))": {"LA_PP": (27, 17), "LR_PI": (4, 4), "LR_PP": (10, 10)},
    "LR_PP(LU_PU(LR_PI))": {"LR_PI": (4, 4), "LR_PP": (27, 27)},
    "LR_PP(LU_PU(LR_PP))": {"LR_PP": (31, 31)},
    # Transparent regions, and the phase that is the parent's
    "LR_PP(LX_PC)": {"LR_PP": (7, 7)},
    "LA_PP(plain(LR_PP))": {"LA_PP": (31, 27), "LR_PP": (4, 4)},
    "LU_PU(LR_PP)": {"LR_PP": (2, 2)},
    "LR_PC(LI_PU)": {"LR_PC": (7, 5), "LI_PC": (2, 2)},
    "LR_PU": {"LR_": (1, 1)},
    # Switches
    "LR_PE(LC_PTR, [SW]LC_PCO, [SW]LC_PTR)": {
        "LR_PE": (127, 113),
        "LC_PE": (14, 14),
        "LC_PTR": (10, 10),
        "LC_PCO": (4, 4),
    },
    # A call back leaves every layer in between, and none above
    "LR_PC(LI_PC(LD_PC([SUB]LR_PC)))": {"LR_PC": (127, 73), "LI_PC": (54, 34), "LD_PC": (20, 20)},
    "LI_PC(LD_PC([SUB]LR_PC))": {"LR_PC": (4, 4), "LI_PC": (27, 17), "LD_PC": (10, 10)},
    "LR_PC(LI_PC([SUB]LR_PC(LI_PC)))": {"LR_PC": (127, 85), "LI_PC": (42, 42)},
    # Initialisation
    "LR_PI(LI_PI)": {"LR_PI": (7, 5), "LI_PI": (2, 2)},
    "LA_PO(LR_PI)": {"LA_PO": (5, 5), "LR_PI": (2, 2)},
    # Moving out from under the application, and staying
    "LA_PO(LA_PC(LR_PT))": {"LA_PO": (31, 17), "LA_PC": (10, 10), "LA_PT": (4, 0), "LR_PT": (4, 4)},
    "LA_PC(LA_PC(LR_PT))": {"LA_PC": (27, 27), "LA_PT": (4, 0), "LR_PT": (4, 4)},
    "LA_PO(LR_PC)": {"LA_PO": (7, 5), "LR_PC": (2, 2)},
    "LA_PWU(LR_PE)": {"LA_PWU": (7, 5), "LR_PE": (2, 2)},
    "LA_PBM(LA_PE)": {"LA_PBM": (7, 5), "LA_PE": (2, 2)},
}

BAD = {
    "LR_PP(LA_PP)": "Layer 'LR' calls up into 'LA' without subtract.",
    "LR_PP(LU_PU(LA_PP))": "Layer 'LR' calls up into 'LA' without subtract.",
    "LR_PP(LD_PP)": "Layer 'LR' skips a layer to call 'LD'.",
    "LA_PC(LI_PT)": "Layer 'LA' skips a layer to call 'LI'.",
    "LC_PE(LD_PE)": "Layer 'LC' may not call 'LD'.",
    "LR_PP(LR_PC)": "Phase 'PP' does not contain 'PC'.",
    "LA_PE(LR_PC)": "Phase 'PE' does not contain 'PC'.",
    "LA_PR(LR_PC)": "Phase 'PR' does not contain 'PC'.",
    "LR_PP(LZ_PP)": "The schema has no layer 'LZ'.",
    "LR_PP(LR_PZ)": "The schema has no phase 'PZ'.",
}


@pytest.fixture(params=["systrace", "scopes"])
def layers_of(request, tmp_path):
    def from_systrace(shape):
        (tmp_path / "trace").write_text(trace_of(shape))
        return fastlsprof.load(tmp_path / "trace").layers()

    return from_systrace if request.param == "systrace" else lambda s: live(s).layers("nnapi")


@pytest.mark.parametrize("shape", CASES)
def test_case(layers_of, shape):
    layers = layers_of(shape)
    assert list(values_of(layers).items()) == list(CASES[shape].items())
    assert layers.bad_nesting == ()


@pytest.mark.parametrize("shape", BAD)
def test_bad_nesting_is_listed_with_its_path(layers_of, shape):
    (fault,) = layers_of(f"{shape}, {shape}").bad_nesting
    path = tuple(shape.rstrip(")").split("("))
    assert (fault.path, fault.reason, fault.calls) == (path, BAD[shape], 2)


def test_badly_nested_time_stays_where_it_was_spent(layers_of):
    assert values_of(layers_of("LR_PP(LA_PP)")) == {"LA_PP": (2, 2), "LR_PP": (7, 5)}
    assert values_of(layers_of("LR_PP(LA_PP(LR_PP))")) == {"LA_PP": (14, 10), "LR_PP": (31, 21)}


def test_a_call_back_into_an_unknown_layer_leaves_only_its_caller(layers_of):
    layers = layers_of("LR_PP(LI_PP([SUB]LZ_PP))")
    assert values_of(layers) == {"LR_PP": (31, 17), "LI_PP": (10, 10), "LZ_PP": (4, 4)}


def test_threads_add_up():
    def work():
        with scope("work", layer="app", phase="run"):
            _core.scopes_set_time(next(times))

    times = iter([1, 3])
    _core.scopes_set_time(0)
    with ManualScopes() as scopes:
        work()
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    recording = scopes.recording()
    assert recording.layers()["app", "run"].total_time == 3
    assert sorted(t.layers()["app", "run"].self_time for t in recording.threads) == [1, 2]


def test_every_instant_of_a_random_shape_is_in_one_bucket(layers_of):
    def shape(depth):
        tag = rng.choice(["", "", "[SUB]"]) + f"L{rng.choice('ARIDCU')}_P{rng.choice('OIPCEU')}"
        inner = ", ".join(shape(depth - 1) for _ in range(rng.randint(0, 2) if depth else 0))
        return f"{tag}({inner})"

    rng = random.Random(6)
    for _ in range(100):
        whole = f"LA_PO({shape(2)})"
        span = 2 ** (2 * whole.count("_") - 1) - 1
        buckets = layers_of(whole).values()
        assert sum(bucket.self_time for bucket in buckets) == span, whole
        assert all(0 <= bucket.self_time <= bucket.total_time <= span for bucket in buckets), whole


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("db_b(app_a(db_b))", {"db_b": (31, 21), "app_a": (14, 10)}),
        ("app_a(db_)", {"app_a": (7, 5), "db_a": (2, 2)}),
        ("app_a(_b)", {"app_a": (7, 5), "app_b": (2, 2)}),
        ("app_, _b", {"app_": (1, 1), "_b": (4, 4)}),
        (
            "app_a(orm_a(db_a([SUB]app_a)))",
            {"app_a": (127, 73), "orm_a": (54, 34), "db_a": (20, 20)},
        ),
        ("orm_a(db_a([SUB]app_a))", {"orm_a": (31, 17), "db_a": (10, 10), "app_a": (4, 4)}),
        ("plain", {}),
    ],
)
def test_without_a_schema_any_nesting_is_accepted(shape, expected):
    layers = live(shape).layers()
    assert (values_of(layers), layers.bad_nesting) == (expected, ())


def test_a_deep_tree_needs_no_recursion():
    depth = 20_000
    regions = [scope("down", layer="ba"[n % 2]) for n in range(depth)]
    _core.scopes_set_time(0)
    with ManualScopes() as scopes:
        for region in regions:
            region.__enter__()
        _core.scopes_set_time(1)
    layers = scopes.recording().layers({"layers": {"a": ["b"]}})
    assert values_of(layers) == {"a_": (1, 1), "b_": (1, 0)}
    assert len(layers.bad_nesting) == depth // 2
    assert layers.bad_nesting[-1].path == ("down",) * depth


def test_the_overhead_is_in_no_bucket():
    with fastlsprof.Scopes() as scopes, scope("work", layer="app"):
        sum(range(1000))
    recording = scopes.recording()
    times = {function.name: function.total_time for function in recording.functions}
    assert times["OVERHEAD"] > 0
    assert dict(recording.layers()) == {("app", None): (times["work"], times["work"])}


def test_it_needs_the_tree():
    with fastlsprof.Profile() as profile:
        len("")
    with pytest.raises(ValueError, match="no call tree"):
        profile.recording().layers()


def test_scopes_that_lost_their_tree_say_so():
    whole = live("a_b")
    flat = recording_of([whole._data.whole._replace(tree=None)], whole._data.info)
    with pytest.raises(ValueError, match="scopes has lost its tree"):
        flat.layers()


def test_the_result_is_read_only():
    layers = live("a_b").layers()
    with pytest.raises(TypeError):
        layers["a", "b"] = None
    with pytest.raises(AttributeError):
        layers.bad_nesting = ()


RULES = {"layers": {"app": ["db"]}, "subphases": {"load": ["fetch"]}}
TOML = "[layers]\r\napp = ['db']\r\n\r\n[subphases]\r\nload = ['fetch']\r\n"


@pytest.mark.parametrize("form", ["object", "mapping", "utf-8", "utf-8-sig", "utf-16"])
def test_forms_of_a_schema(form, tmp_path):
    schema = {"object": Schema(**RULES), "mapping": RULES}.get(form, tmp_path / "schema.toml")
    if form.startswith("utf"):
        schema.write_bytes(TOML.encode(form))
    layers = live("db_fetch(app_other)").layers(schema)
    assert list(layers) == [("app", "other"), ("db", "load"), ("db", "fetch")]
    assert [fault.path for fault in layers.bad_nesting] == [("db_fetch", "app_other")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"\n[layers", "it is not TOML: "),
        (b"# \xe9", "it is not UTF-8"),
        (b"layer = {}", "unknown key 'layer'"),
        (b"layers = ['a']", "layers must map each name"),
        (b"[layers]\na = 'b'", "'a' in layers must be a list of names"),
        (b"[phases]\ndetached_phases = ['a']", "move it above the first table"),
        (b"[subphases]\na = ['c']\nb = ['c']", "'c' is a subphase of both 'a' and 'b'"),
        (b"[subphases]\na = ['a']", "cannot have subphases of its own"),
        (b"[layers]\na = []\n[loose_layers]\na = ['b']", "'b' in loose_layers is not one of"),
        pytest.param(b"a = " + b"[" * 100_000, "nested|TOML", id="deep"),
        pytest.param(b"[layers]\na = [" + b"'b'," * 1000 + b"]", "1,000 names", id="many"),
        pytest.param(b"#" * (2**20 + 1), "limit of 1 MiB", id="large"),
    ],
)
def test_a_bad_schema_file_is_named_with_the_cause(content, cause, tmp_path):
    path = tmp_path / "schema.toml"
    if content:
        path.write_bytes(content)
    with pytest.raises(ValueError, match=cause) as caught:
        resolve_schema(path)
    assert repr(str(path)) in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_number_is_not_taken_for_a_file_descriptor():
    with pytest.raises(TypeError, match="not int"):
        resolve_schema(0)
