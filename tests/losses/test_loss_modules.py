"""Each module spells out its function's parameters, and the two must not drift apart."""

import inspect
from unittest.mock import Mock

import pytest
import torch

from myna import losses

MODULES = [name for name in losses.__all__ if name.endswith("Loss")]
PER_CALL = {"input", "target", "log_variance", "log_scale", "sample_weight", "normalizer"}


def parameters(function):
    return list(inspect.signature(function).parameters.values())


@pytest.mark.parametrize("name", MODULES)
def test_modules_take_their_functions_parameters_and_pass_them_on(name, monkeypatch):
    cls = getattr(losses, name)
    expected = parameters(cls._function)  # Parameters compare by name, kind, default and annotation.
    assert parameters(cls) == [p for p in expected if p.name not in PER_CALL]
    assert parameters(cls().forward) == [p for p in expected if p.name in PER_CALL]

    signature, function = inspect.signature(cls._function), Mock()
    monkeypatch.setattr(cls, "_function", function)
    options = {p.name: torch.zeros(1) if p.name.endswith("weight") else object() for p in parameters(cls)}
    per_call = {p.name: object() for p in expected if p.name in PER_CALL}
    module = cls(**options)

    def assert_passed_on():
        assert module(**per_call) is function.return_value
        received = signature.bind(*function.call_args.args, **function.call_args.kwargs).arguments
        assert [key for key, value in (options | per_call).items() if received.get(key) is not value] == []

    assert_passed_on()
    for key in options:
        options[key] = torch.ones(1) if key.endswith("weight") else object()
        setattr(module, key, options[key])
        assert_passed_on()
