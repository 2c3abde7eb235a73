"""The calibration methods. A new one is a file here and a line in `METHODS`."""

from app.core.methods.bbq import BBQ
from app.core.methods.beta import BETA
from app.core.methods.cir import CIR
from app.core.methods.enir import ENIR
from app.core.methods.histogram import HISTOGRAM
from app.core.methods.identity import IDENTITY
from app.core.methods.isotonic import ISOTONIC
from app.core.methods.method import Method
from app.core.methods.platt import PLATT
from app.core.methods.qmm import QMM
from app.core.methods.scaling_binning import SCALING_BINNING
from app.core.methods.spline import SPLINE
from app.core.methods.temperature import TEMPERATURE
from app.core.methods.venn_abers import CVAP, IVAP
from app.errors import InvalidInput, listed, quoted

# From simplest to most complex: the selector's order of preference.
METHODS = {
    method.name: method
    for method in (
        IDENTITY,
        TEMPERATURE,
        PLATT,
        BETA,
        SCALING_BINNING,
        HISTOGRAM,
        SPLINE,
        BBQ,
        ISOTONIC,
        CIR,
        IVAP,
        CVAP,
        ENIR,
        QMM,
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
