import asyncio
import json

import httpx
import kserve
import numpy as np
import pytest
import tritonclient.http as triton
from installation import cases, model, serving
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

CASE = cases("mqloss")[0]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("oip")) as server:
        server.run("publish SU100/Y/M --promote production", model("mqloss"))
        server.run("publish SU100/Y/M --promote staging", model("futr_exog"))
        server.run("publish SU200/*/* --promote production", model("mqloss"))
        server.run("publish SU200/Y/M", model("odd_lengths"))
        yield server


def bearer(server):
    return {"Authorization": f"Bearer {server.token}"}


def infer(server, name, version="", binary=True, **arrays):
    inputs = [
        triton.InferInput(
            column, list(array.shape), np_to_triton_dtype(array.dtype)
        ).set_data_from_numpy(array, binary)
        for column, array in arrays.items()
    ]
    client = triton.InferenceServerClient(server.url.removeprefix("http://"))
    return client.infer(name, inputs, version, headers=bearer(server), request_id="7")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("kind", [np.float32, np.float64, np.int64])
def test_tritonclient_infers(server, binary, kind):
    result = infer(server, "SU100.Y.M", binary=binary, history=np.array([CASE["y"]] * 2, kind))
    reply = result.get_response()
    assert (reply["id"], reply["model_version"], reply["parameters"]["release"]) == ("7", "1", 2)
    for column, expected in CASE["expected"].items():
        np.testing.assert_allclose(result.as_numpy(column), [expected] * 2, atol=1e-4)


@pytest.mark.parametrize("version", ["2", "staging"])
def test_the_version_slot_takes_a_number_or_a_channel(server, version):
    case = cases("futr_exog")[0]
    arrays = {
        name: np.array(v, np.float32) for name, v in (case["futr_exog"] | {"y": case["y"]}).items()
    }
    result = infer(server, "su0100.y.m", version, **arrays)
    np.testing.assert_allclose(
        result.as_numpy("Autoformer"), case["expected"]["Autoformer"], atol=1e-4
    )


def test_tritonclient_asks_about_models(server):
    client, headers = (
        triton.InferenceServerClient(server.url.removeprefix("http://")),
        bearer(server),
    )
    assert client.is_server_live() and client.is_server_ready()
    assert client.get_server_metadata(headers)["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready("SU200.C.J", headers=headers)
    assert not client.is_model_ready("SU300.Y.M", headers=headers)
    inputs = client.get_model_metadata("SU100.Y.M", "staging", headers)["inputs"]
    assert {each["name"] for each in inputs} == {"history", *cases("futr_exog")[0]["futr_exog"]}
    for name, version, cause in [
        ("SU300.Y.M", "", "no route covers"),
        ("SU100.Y.M", "9", "no version 9"),
        ("SU200.Y.M", "1", r"could be SU200/Y/M@1 or SU200/\*/\*@1"),
    ]:
        with pytest.raises(InferenceServerException, match=cause):
            infer(server, name, version, history=np.ones(3, np.float32))
    with pytest.raises(InferenceServerException, match="Bearer"):
        client.get_server_metadata()


@pytest.mark.parametrize("binary", [True, False])
def test_kserve_infers(server, binary):
    async def call():
        tensor = kserve.InferInput("input-0", [len(CASE["y"])], "FP32")
        tensor.set_data_from_numpy(np.array(CASE["y"], np.float32), binary)
        request = kserve.InferRequest(
            "SU100.Y.M", [tensor], parameters={"binary_data_output": binary}
        )
        async with kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2")) as client:
            assert await client.is_server_live(server.url) and await client.is_server_ready(
                server.url
            )
            assert await client.is_model_ready(server.url, "SU100.Y.M", bearer(server))
            return await client.infer(server.url, request, "SU100.Y.M", bearer(server))

    reply, version = asyncio.run(call()), server.run("show SU100/Y/M@1")
    assert (reply.parameters["version"], reply.parameters["digest"]) == (1, version["digest"])
    for column, expected in CASE["expected"].items():
        np.testing.assert_allclose(reply.get_output_by_name(column).as_numpy(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("tensor", "binary", "cause"),
    [
        ({"shape": [2, 2], "data": [[1, 2], [3, 4]]}, b"", None),
        ({"shape": [2, 2], "data": [[1, 2, 3], [4]]}, b"", "shape"),
        ({"shape": [2, 2], "data": [1, 2, 3]}, b"", "does not add up"),
        ({"shape": [2**40, 2**40], "data": []}, b"", "does not add up"),
        ({"shape": [2**40, 0], "data": []}, b"", "at most"),
        ({"shape": [2], "parameters": {"binary_data_size": 8}}, bytes(7), "ends within"),
        ({"shape": [2], "parameters": {"binary_data_size": 8}}, bytes(9), "beyond its tensors"),
        ({"shape": [2], "parameters": {"binary_data_size": 8}}, b"\xff" * 8, "finite"),
        ({"shape": [1], "datatype": "BYTES", "data": ["a"]}, b"", "FP32"),
    ],
)
def test_shapes_must_add_up(server, tensor, binary, cause):
    head = json.dumps({"inputs": [{"name": "history", "datatype": "FP32"} | tensor]}).encode()
    headers = bearer(server) | {"Inference-Header-Content-Length": str(len(head))}
    url = f"{server.url}/v2/models/SU100.Y.M/infer"
    reply = httpx.post(url, content=head + binary, headers=headers, trust_env=False)
    assert reply.is_client_error and cause in reply.json()["error"] if cause else reply.is_success
