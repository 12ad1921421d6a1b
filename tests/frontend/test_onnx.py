"""`from_onnx`, judged by onnxruntime."""

import inspect
import random
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import vyrelab as vl
from vyrelab.errors import FileAccessError, InputError, InputTypeError, MissingFileError, UnsupportedError
from vyrelab.frontend.onnx.table import TRANSLATIONS
from vyrelab.runtime.opening import backend_of

LIGHT = sorted((Path(onnx.__file__).parent / "backend" / "test" / "data" / "light").glob("*.onnx"))


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def model_of(text, opset=17, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(w), name) for name, w in weights.items())
    return model


def single(op, opset, x, *weights, outputs="y", **attributes):
    """A model of one node. A weight that is None is left out."""
    names = ["" if each is None else f"w{k}" for k, each in enumerate(weights)]
    tensors = [numpy_helper.from_array(each, name) for each, name in zip(weights, names, strict=True) if name]
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), None)
    ends = [given], [onnx.ValueInfoProto(name=name) for name in outputs]
    graph = helper.make_graph([helper.make_node(op, ["x", *names], [*outputs], **attributes)], op, *ends, tensors)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), x


def judged(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs, strict=True)})


def check(model, *inputs, device="reference", strict=True):
    """As plain NumPy, and under jit."""
    function, expected = vl.from_onnx(model), judged(model, *inputs)
    run = vl.jit(function, device=device, strict=strict).record(*inputs)
    for result in function(*inputs), run.result:
        for found, wanted in zip(result if expected[1:] else [result], expected, strict=True):
            message = onnx.printer.to_text(model.graph.node[0])
            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=2e-5, strict=True, err_msg=message)
    return run


def attention_block():
    """As torch exports one: with the heads' shape computed from the input's."""
    text = """block (int64[B, T] ids) => (float[B, T, 16] y) {
        [embed] x = Gather(table, ids)
        shape = Shape(x)
        leading = Slice(shape, zero, two)
        split = Concat<axis=0>(leading, heads)
        [query] q = MatMul(x, wq)
        qs = Reshape(q, split)
        ks = Reshape(x, split)
        qt = Transpose<perm=[0, 2, 1, 3]>(qs)
        kt = Transpose<perm=[0, 2, 3, 1]>(ks)
        scores = MatMul(qt, kt)
        [weigh] p = Softmax(scores)
        o = MatMul(p, qt)
        ot = Transpose<perm=[0, 2, 1, 3]>(o)
        joined = Reshape(ot, shape)
        g = Gelu(joined)
        y = LayerNormalization(g, gain)
    }"""
    weights = {"table": normal(50, 16), "wq": normal(16, 16) / 4, "gain": normal(16)}
    return model_of(text, 20, zero=[0], two=[2], heads=[2, 8], **weights)


IDS = np.arange(14).reshape(2, 7) * 3


def test_a_transformer_block_is_one_plan_that_is_traced_once(device):
    run = check(attention_block(), IDS, device=device)
    assert (len(run.plans), run.why_rerun) == (1, None)


def test_a_convolutional_network_of_opset_9_is_one_plan(device):
    text = """net (float[2, 4, 12, 12] x) => (float[2, 5] y, float[2, 6, 6, 6] pooled) {
        c = Conv<group=2, pads=[1, 1, 1, 1]>(x, w, b)
        n = BatchNormalization(c, b, b, b, variance)
        r = LeakyRelu(n)
        l = LRN<size=3>(r)
        pooled = MaxPool<kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]>(l)
        a = GlobalAveragePool(pooled)
        f = Flatten(a)
        g = Gemm<transB=1>(f, dense, bias)
        y = Softmax(g)
    }"""
    weights = {"w": normal(6, 2, 3, 3), "b": normal(6), "variance": normal(6) ** 2, "dense": normal(5, 6)}
    assert len(check(model_of(text, 9, bias=normal(5), **weights), normal(2, 4, 12, 12), device=device).plans) == 1


def random_windows(rng):
    rank, group = rng.choice([1, 2, 2, 3]), rng.choice([1, 2])
    op = rng.choice(["Conv", "ConvTranspose", "MaxPool", "AveragePool"])
    kernel, strides, dilations = ([rng.randint(1, most) for _ in range(rank)] for most in (3, 3, 2))
    x = normal(rng.randint(1, 2), 2 * group, *(rng.randint(5, 8) for _ in range(rank)))
    options = {"kernel_shape": kernel, "strides": strides}
    if rng.random() < 0.3:  # onnxruntime takes these only with no dilation and no gap between windows
        options |= {"auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        options["strides"] = list(map(min, strides, kernel))
    else:
        options |= {"pads": [rng.randrange(n) for n in kernel * 2], "dilations": dilations}
        options |= {"ceil_mode": rng.randint(0, 1)} if "Pool" in op else {}
    if op == "AveragePool":
        options["count_include_pad"] = rng.randint(0, 1)
    if "Pool" in op:
        order = {"storage_order": rng.randint(0, 1), "outputs": "yi"} if op == "MaxPool" and rng.random() < 0.5 else {}
        return single(op, 22, x.round() if order else x, **options, **order)  # rounding makes ties
    weights = normal(3 * group, 2, *kernel) if op == "Conv" else normal(2 * group, 3, *kernel)
    return single(op, 22, x, weights, normal(3 * group), group=group, **options)


def test_random_convolutions_and_pools(device, long):
    for seed in range(600 if long else 80 if device.kind == "reference" else 12):
        check(*random_windows(random.Random(seed)), device=device)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("origin", ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"])
@pytest.mark.parametrize("size", [(1, 9), (10, 3)])
def test_resizing(mode, origin, size):
    sizes = np.array([1, 2, *size])
    check(
        *single("Resize", 13, normal(1, 2, 5, 6), None, None, sizes, mode=mode, coordinate_transformation_mode=origin)
    )


@pytest.mark.parametrize(
    ("op", "opset", "weights", "attributes"),
    [
        ("Softmax", 9, [], {}),
        ("LogSoftmax", 11, [], {"axis": -2}),
        ("Slice", 9, [], {"starts": [1, -3], "ends": [99, -1], "axes": [1, 3]}),
        ("Slice", 10, [np.array([n]) for n in (-9, -(2**63), 2, -1)], {}),
        ("Pad", 9, [], {"pads": [0, 0, 1, -1, 0, 0, 2, 1], "value": 1.5}),
        ("Pad", 9, [], {"pads": [0, 0, 1, 2, 0, 0, 2, 1], "mode": "reflect"}),
        ("Clip", 9, [], {"min": -0.5}),
        ("ReduceL2", 9, [], {"axes": [1, 2], "keepdims": 0}),
        ("Unsqueeze", 9, [], {"axes": [0, 3]}),
        ("Upsample", 9, [np.float32([1, 1, 2, 3])], {"mode": "linear"}),
        ("Resize", 10, [np.float32([1, 1, 2, 1.5])], {}),
        ("Resize", 10, [np.float32([1, 1, 0.6, 0.5])], {}),
        ("Hardmax", 11, [], {}),
        ("GroupNormalization", 18, [normal(1), normal(1) + 1], {"num_groups": 1}),
        ("PRelu", 9, [normal(3, 1, 1)], {}),
        ("Dropout", 9, [], {"ratio": 0.3}),
        ("MeanVarianceNormalization", 9, [], {}),
        *((op, 9, [], {}) for op in ("Elu", "Selu", "HardSigmoid", "Softsign", "Softplus", "Shrink")),
    ],
)
def test_old_opsets_run_on_the_device(op, opset, weights, attributes):
    check(*single(op, opset, normal(2, 3, 4, 5), *weights, **attributes))


@pytest.mark.parametrize("origin", ["asymmetric", "half_pixel", "tf_half_pixel_for_nn"])
@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor"])
def test_the_nearest_element_is_onnxruntimes_for_scales_that_are_not_exact(origin, rounding):
    options = {"coordinate_transformation_mode": origin, "nearest_mode": rounding}
    for scale in 0.6, 0.8, 1.2, 2.4:
        check(*single("Resize", 11, normal(1, 1, 10, 25), np.float32([]), np.float32([1, 1, scale, scale]), **options))


@pytest.mark.parametrize(("rounding", "old", "new"), [("round_prefer_floor", 30, 39), ("round_prefer_ceil", 20, 6)])
def test_a_place_halfway_between_two_elements(rounding, old, new):
    check(*single("Resize", 13, normal(1, old), None, None, np.array([1, new]), nearest_mode=rounding))


def test_the_index_of_a_maximum_that_is_nan_lies_in_its_window():
    model, x = single("MaxPool", 12, np.float32([[[4, 3, np.nan, 1]]]), kernel_shape=[2], strides=[2], outputs="yi")
    assert vl.from_onnx(model)(x)[1].tolist() == [[[0, 2]]]


def random_recurrence(rng):
    op, gates, count = rng.choice([("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
    direction = rng.choice(["forward", "reverse", "bidirectional"])
    ways, options = 1 + (direction == "bidirectional"), {"direction": direction, "hidden_size": 3}
    optional = [normal(ways, 6 * gates), np.int32([4, rng.choice([0, 2])]), normal(ways, 2, 3)]
    optional += [-normal(ways, 2, 3), normal(ways, 9)] if op == "LSTM" else []
    extras = {"clip": 0.5, "activations": rng.choices(["Relu", "Tanh", "Softsign", "Sigmoid"], k=count * ways)}
    extras |= {"GRU": {"linear_before_reset": 1}, "LSTM": {"input_forget": 1}}.get(op, {})
    options |= {name: value for name, value in extras.items() if rng.random() < 0.4}
    if rng.random() < 0.2:
        options |= {"activations": ["HardSigmoid"] * count * ways}
        options |= {"activation_alpha": [0.3] * count * ways, "activation_beta": [0.4] * count * ways}
    weights = normal(ways, 3 * gates, 5), normal(ways, 3 * gates, 3), *(rng.choice([it, None]) for it in optional)
    return single(op, 14, normal(4, 2, 5), *weights, outputs="yhc" if op == "LSTM" else "yh", **options)


def test_random_recurrent_layers(device, long):
    for seed in range(400 if long else 40 if device.kind == "reference" else 3):
        check(*random_recurrence(random.Random(seed)), device=device)


@pytest.mark.parametrize("opset", [10, 13, 21])
@pytest.mark.parametrize("zero", [np.uint8(128), np.int8(-3), None])
def test_quantising_saturates(opset, zero, device):
    x, scale = np.float32([1e10, np.inf, -np.inf, 0.25, 0.75, -1.3]), np.float32(0.5)
    quantised = check(*single("QuantizeLinear", opset, x, scale, zero), device=device).result
    check(*single("DequantizeLinear", opset, quantised, scale, zero), device=device)


@pytest.mark.parametrize("op", ["GroupNormalization", "MeanVarianceNormalization"])
def test_normalising_keeps_the_variance_of_data_far_from_zero(op):
    x, ones = normal(1, 4, 8, 8) + 1000, np.ones(4, np.float32)
    model, _ = single(op, 21, x, ones, 0 * ones, num_groups=4) if op.startswith("Group") else single(op, 21, x)
    centred = x - x.mean((2, 3), float, keepdims=True)
    np.testing.assert_allclose(vl.from_onnx(model)(x), centred / centred.std((2, 3), keepdims=True), atol=1e-3)


@pytest.mark.parametrize("shape", [(2, 50), (2, 50, 1)])
def test_a_spectrogram(shape):
    check(*single("STFT", 17, normal(*shape), np.array(5), normal(16), np.array(16)))


def test_the_mean_of_integers_is_exact():
    check(*single("ReduceMean", 13, np.array([[2**24 + 1] * 2, [-3, -4]]), axes=[1]))


def test_a_host_call_has_the_defaults_of_its_own_opset():
    boxes = np.float32([[0, 0, 5, 5]]), np.array([0])
    with pytest.warns(vl.VyrelabWarning, match="RoiAlign runs on the host"):
        check(*single("RoiAlign", 11, normal(1, 2, 8, 8), *boxes, output_height=2, sampling_ratio=2), strict=False)


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_each_light_model_is_one_graph(path):
    graph = vl.trace(vl.from_onnx(path), np.zeros((1, 3, 224, 224), np.float32))
    expected = numpy_helper.to_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    assert [value.shape for value in graph.outputs] == [expected.shape]
    assert {node.source.file for node in graph.nodes} == {path.name}


@pytest.mark.parametrize("namespace", ["encoder.0", ": Net/encoder: nn.Sequential/encoder.0: nn.Linear/mm: aten.mm"])
def test_nodes_and_weights_carry_the_models_names_and_shapes_leave_no_node(namespace):
    model = attention_block()
    helper.set_metadata_props(model.graph.node[4], {"namespace": namespace})
    graph = vl.trace(vl.from_onnx(model), IDS)
    sources = [str(node.source) for node in graph.nodes]
    assert sources[:2] == ["block:1: embed (Gather)", "block:5: query (MatMul) in encoder.0"]
    assert sources.count("block:11: weigh (Softmax)") == 5
    assert [value.name for value in graph.values if value.data is not None] == ["table", "wq", "gain"]
    assert [value.name for value in graph.values if value.dtype == "i64"] == ["ids"]


def test_equal_operations_are_computed_once_and_unused_ones_never():
    text = """twice (float[2, 3] x) => (float[6] y) {
        s = Constant<value_ints=[6]>()
        n = Size(x)
        t = Reshape(n, any)
        a = Reshape(x, s)
        b = Reshape(x, t)
        c = Exp(a)
        d = Exp(b)
        unused = NonZero(d)
        y = Mul(c, d)
    }"""
    run = check(model_of(text, any=[-1]), normal(2, 3))
    assert [node.name for node in run.plans[0].graph.nodes] == ["exp_0", "multiply_1"]


def test_weights_and_what_is_folded_from_them_are_uploaded_once_for_all_shapes(adapter):
    text = "f (float[N, 64] x) => (float[N, 64] y) { v = Tanh(w) h = MatMul(x, v) y = Gemm<transB=1>(h, w) }"
    model, backend = model_of(text, w=normal(64, 64) / 8), backend_of(adapter)
    fast, before = vl.jit(vl.from_onnx(model), device=adapter), backend.uploaded_bytes
    for rows in 1, 2, 3, 1:
        np.testing.assert_allclose(fast(normal(rows, 64)), judged(model, normal(rows, 64))[0], atol=1e-5)
    assert (backend.uploaded_bytes - before) // normal(64, 64).nbytes == 2


def test_outputs_are_the_callers_own():
    model = vl.from_onnx(model_of("f (float[2] x) => (float[2] y, float[2] w) { y = Identity(x) }", w=normal(2)))
    for function in model, vl.jit(model):
        for output in function(x := normal(2)):
            output[:] = 0
        np.testing.assert_array_equal([x, *function(x)], [normal(2)] * 3)


def test_a_model_is_called_by_name_inside_a_function_and_compared():
    model = vl.from_onnx(attention_block())
    run = vl.jit(lambda ids: model(ids=ids + 1).mean(1)).record(IDS)
    np.testing.assert_allclose(run.result, judged(attention_block(), IDS + 1)[0].mean(1), atol=1e-5)
    assert run.why_rerun is None
    assert run.plans[0].graph.nodes[-1].source.file == Path(__file__).name
    table = vl.compare([(model, IDS)], ["none", "extended"], measure=False)
    assert list(table.workload) == ["block"] * 2
    assert table.dispatches[1] < table.dispatches[0]


def test_functions_take_attributes_and_a_branch_on_a_shape_folds():
    text = """f (float[N] x) => (float[N] y) {
        n = Size(x)
        is_long = Greater(n, two)
        y = If(is_long) <
            then_branch = long () => (float[N] a) { a = own.Leak<slope=0.5>(x) },
            else_branch = short () => (float[N] b) { b = own.Leak(x) }>
    }
    <domain: "own", opset_import: ["": 17]>
    Leak <slope: float = 0.25> (p) => (q) { q = LeakyRelu<alpha: float = @slope>(p) }"""
    for length in 2, 3:
        check(model_of(text, two=2), -abs(normal(length)))


def test_another_operator_is_a_host_call_at_its_own_node():
    text = """f (float[3, 8] x) => (float[3, 2] y) {
        a = Exp(x)
        b = Neg(a)
        [best] top, places = TopK(b, k)
        y = Abs(top)
    }"""
    with pytest.warns(vl.VyrelabWarning, match=r"TopK runs on the host(.|\n)*f:3: best"):
        run = check(model_of(text, k=[2]), normal(3, 8), strict=False)
    assert list(run.breaks.code) == ["VL131_HOST_CALL"]
    assert [len(plan.graph.outputs) for plan in run.plans] == [1, 1]
    with pytest.raises(UnsupportedError, match=r"f:3: best \(TopK\)"):
        vl.trace(vl.from_onnx(model_of(text, k=[2])), normal(3, 8))


@pytest.mark.parametrize(("limits", "turns"), [("turns, go", 3), ('turns, ""', 4), ("turns, go", 0)])
def test_a_loop_is_unrolled_and_reads_values_from_outside_it(limits, turns, device):
    text = f"""f (float[2, 3] x) => (float[2, 3] y, float[T, 2, 3] rows) {{
        step = Exp(x)
        y, rows = Loop({limits}, x) <
            body = g (int64 i, bool c, float[2, 3] s) => (bool d, float[2, 3] t, float[2, 3] u) {{
            d = Identity(c)
            t = Add(s, step)
            count = Cast<to=1>(i)
            u = Mul(t, count)
        }}>
    }}"""
    check(model_of(text, turns=turns, go=True), normal(2, 3), device=device)


def test_a_loop_that_data_ends_needs_a_value_at_each_turn():
    text = """f (float x) => (float y) {
        y = Loop("", go, x) <body = g (int64 i, bool c, float s) => (bool d, float t) {
            t = Add(s, s)
            d = Less(t, most)
        }>
    }"""
    run = check(model_of(text, go=True, most=np.float32(20)), np.array(1.5, np.float32), strict=False)
    assert set(run.breaks.code) == {"VL130_VALUE_NEEDED"}


@pytest.mark.parametrize("options", ["scan_input_directions=[1]", "scan_output_directions=[1], scan_output_axes=[-1]"])
def test_a_scan_goes_either_way(options):
    text = f"""f (float[3] start, float[3, 4] x) => (float[3] y, float[A, B] rows) {{
        y, rows = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[1], {options},
            body = g (float[3] s, float[3] row) => (float[3] t, float[3] u) {{ t = Sub(row, s) u = Exp(t) }}>
    }}"""
    check(model_of(text), normal(3), normal(3, 4))


def test_a_shape_that_is_an_input_is_a_value_needed():
    model = model_of("f (float[6] x, int64[2] s) => (float[A, B] y) { e = Exp(x) y = Reshape(e, s) }")
    assert list(check(model, normal(6), np.array([3, 2]), strict=False).breaks.code) == ["VL130_VALUE_NEEDED"]


def test_random_numbers_are_drawn_for_each_node_and_each_call():
    text = """f (float[99] x) => (float[99] y) {
        a = RandomNormal<shape=[99]>()
        b = RandomNormal<shape=[99]>()
        gap = Sub(a, b)
        y = Add(x, gap)
    }"""
    fast, x = vl.jit(vl.from_onnx(model_of(text))), np.zeros(99, np.float32)
    assert fast(x).any()
    assert (fast(x) != fast(x)).any()


def test_a_float64_model_runs_as_float32_with_a_warning_unless_asked():
    model = model_of("f (double[3, 3] x) => (double y) { s = Add(x, w) y = Det(s) }", w=np.eye(3))
    x = normal(3, 3).astype(float)
    for float64, rtol in (False, 1e-4), (True, 1e-12):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            result = vl.jit(vl.from_onnx(model), device="reference", float64=float64)(x)
        np.testing.assert_allclose(result, np.linalg.det(x + np.eye(3)), rtol=rtol)
        assert any("float64" in str(each.message) for each in caught) != float64


def test_external_data_is_found_beside_the_model_and_missed_clearly(tmp_path):
    path, data = tmp_path / "block.onnx", tmp_path / "weights.bin"
    onnx.save(attention_block(), path, save_as_external_data=True, location=data.name, size_threshold=100)
    np.testing.assert_allclose(vl.from_onnx(str(path))(IDS), judged(attention_block(), IDS)[0], atol=1e-5)
    with pytest.raises(InputError, match="Pass the path"):
        vl.from_onnx(onnx.load(path, load_external_data=False))
    data.write_bytes(data.read_bytes()[:-8])
    with pytest.raises(FileAccessError, match="external data"):
        vl.from_onnx(path)
    data.unlink()
    with pytest.raises(FileAccessError, match=r"weights\.bin"):
        vl.from_onnx(path)


def test_external_data_outside_the_models_folder_is_refused(tmp_path):
    (folder := tmp_path / "inner").mkdir()
    model = model_of("f (float[2] x) => (float[2] y) { y = Add(x, w) }", w=normal(2))
    (tmp_path / "outer.bin").write_bytes(normal(2).tobytes())
    model.graph.initializer[0].ClearField("raw_data")
    model.graph.initializer[0].data_location = onnx.TensorProto.EXTERNAL
    model.graph.initializer[0].external_data.add(key="location", value="../outer.bin")
    (folder / "f.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(FileAccessError, match="external data"):
        vl.from_onnx(folder / "f.onnx")


def test_a_file_that_is_no_model_is_refused(tmp_path):
    with pytest.raises(MissingFileError):
        vl.from_onnx(path := tmp_path / "model.onnx")
    for content in b"", b"version 1\nsize 99\n", attention_block().SerializeToString()[:999]:
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            vl.from_onnx(path)
    with pytest.raises(InputTypeError, match="got list"):
        vl.from_onnx([])


def test_a_model_with_changed_bytes_runs_or_gets_one_of_our_errors(tmp_path, long):
    whole, path, refused = attention_block(), tmp_path / "model.onnx", 0
    whole.graph.initializer[3].CopyFrom(numpy_helper.from_array(normal(2, 16), "table"))  # so that most bytes matter
    for seed in range(5000 if long else 300):
        rng, content = random.Random(seed), bytearray(whole.SerializeToString())
        content[rng.randrange(len(content))] = rng.randrange(256)
        path.write_bytes(content)
        try:
            vl.trace(vl.from_onnx(path), IDS % 2)
        except vl.VyrelabError:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize(
    ("nodes", "opset", "error", "message"),
    [
        ("y = own.Fused(x)", 17, UnsupportedError, r"not ONNX's own: own\.Fused"),
        ("y = Relu(x)", 999, UnsupportedError, "upgrade onnx"),
        ("y = Gelu(x)", 13, InputError, r"f:1: y \(Gelu\)"),
        ("y = Relu(z)", 17, InputError, "reads 'z'"),
        ("z = Relu(x)", 17, InputError, "nothing gives its output 'y'"),
        ("y = Add(x)", 17, InputError, r"f:1: y \(Add\)"),
        ('y = own.F(x) } <domain: "own"> F (p) => (q) { q = own.F(p)', 17, InputError, "calls itself"),
    ],
)
def test_a_model_that_cannot_run_is_refused_when_it_is_loaded(nodes, opset, error, message):
    with pytest.raises(error, match=message):
        vl.from_onnx(model_of(f"f (float[2] x) => (float[2] y) {{ {nodes} }}", opset))


@pytest.mark.parametrize("wrap", [lambda model: model, vl.jit])
def test_wrong_inputs_are_named(wrap):
    model = wrap(vl.from_onnx(attention_block()))
    with pytest.raises(InputError, match=r"ids is int64\[B, T\], but it was given int64\[7\]"):
        model(IDS[0])
    with pytest.raises(InputTypeError, match="astype, to int64"):
        model(normal(2, 7))
    with pytest.raises(InputTypeError, match="ids"):
        model()
    with pytest.raises(vl.VyrelabError, match=r"block:1: embed"):
        model(IDS + 50)
    np.testing.assert_array_equal(model(IDS.astype(np.int32)), model(IDS))


def test_names_from_the_model_stay_text(device):
    name = '<img src=x>"];\n*/ fn\u2028 \\'
    nodes = [helper.make_node("MatMul", [name, name + "w"], ["y"], name)]
    ends = [[helper.make_tensor_value_info(each, onnx.TensorProto.FLOAT, [2, 2])] for each in (name, "y")]
    graph = helper.make_graph(nodes, name, *ends, [numpy_helper.from_array(normal(2, 2), name + "w")])
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])
    run = check(model, normal(2, 2), device=device)
    (plan,) = run.plans
    assert all(each.isidentifier() for each in inspect.signature(vl.from_onnx(model)).parameters)
    pages = [each._repr_mimebundle_()["text/html"] for each in (run, plan, plan.graph)]
    assert any("&lt;img src=x&gt;" in page for page in pages)
    assert not any("<img src=x>" in page for page in pages)
    assert "&lt;img src=x&gt;" in plan.to_svg()
    assert all(line.lstrip().startswith("//") for line in str(vl.wgsl(plan)).splitlines() if "<img" in line)


def test_the_manual_lists_the_table_of_operators():
    vl.from_onnx(attention_block())  # which fills the table
    manual = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text(encoding="utf-8")
    rows = manual.partition("| Topic | Operators |")[2].partition("\n\n")[0]
    assert set(re.findall(r"`(\w+)`", rows)) == set(TRANSLATIONS)


def test_onnx_is_imported_only_to_load_a_model_and_its_absence_names_the_extra():
    script = """
import sys, vyrelab as vl
load = vl.from_onnx
print("onnx" in sys.modules)
sys.modules["onnx"] = None
try:
    load("model.onnx")
except ImportError as error:
    print(error.fix)
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.startswith('False\nRun `pip install "vyrelab[onnx]"`')
