"""The calibration methods. A new one is a file here and a line in `METHODS`."""

from app.core.methods.identity import IDENTITY
from app.core.methods.isotonic import ISOTONIC
from app.core.methods.method import Method
from app.core.methods.platt import PLATT
from app.errors import InvalidInput, listed, quoted

# From simplest to most complex: the selector's order of preference.
METHODS = {
    method.name: method
    for method in (
        IDENTITY,
        PLATT,
        ISOTONIC,
    )
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InvalidInput(
            f"There is no method {quoted(name)}. Choose one of {listed(METHODS)}.",
            code="unknown_method",
            field="method",
        )
    return METHODS[name]
