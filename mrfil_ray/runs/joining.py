"""A policy file with its encoder inside, and the same policy without it."""

import onnx

ENCODING, JOINED = "encoding", "encoded/observation"


def with_encoder(policy: bytes, encoder: bytes | None) -> bytes:
    """`observation` then holds the vectors alone, if there are any, and each camera is an input."""
    if not encoder:
        return policy
    model, front = onnx.load_from_string(policy), onnx.load_from_string(encoder).graph
    front = onnx.compose.add_prefix_graph(front, "encoder/", rename_inputs=False)
    graph, (code,) = model.graph, front.output
    vectors, *others = graph.input
    graph.value_info.append(vectors)
    graph.value_info[-1].name = JOINED
    for node in graph.node:
        node.input[:] = [JOINED if name == vectors.name else name for name in node.input]
    width = vectors.type.tensor_type.shape.dim[1]
    width.dim_value -= code.type.tensor_type.shape.dim[1].dim_value
    kept = [vectors] if width.dim_value else []
    join = onnx.helper.make_node("Concat", [each.name for each in (*kept, code)], [JOINED], axis=1)
    whole = onnx.helper.make_graph(
        [*front.node, join, *graph.node],
        graph.name,
        [*kept, *front.input, *others],
        graph.output,
        [*front.initializer, *graph.initializer],
        value_info=graph.value_info,
    )
    model.graph.CopyFrom(whole)
    return bytes(model.SerializeToString(deterministic=True))


def without_encoder(policy: bytes) -> bytes:
    """It takes observations that are encoded already."""
    graph = (model := onnx.load_from_string(policy)).graph
    inputs = [JOINED, *(each.name for each in graph.input if each.name in ("state", "step"))]
    part = onnx.utils.Extractor(model).extract_model(inputs, [each.name for each in graph.output])
    return bytes(part.SerializeToString())
