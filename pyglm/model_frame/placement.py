"""The last steps before a fit: placing the rows on a device, and checking their magnitudes."""

from dataclasses import replace

import numpy as np

from pyglm.backends.chunked import MemoryRows
from pyglm.backends.device import DeviceRows, on_device
from pyglm.backends.progress import Progress
from pyglm.control import Control
from pyglm.errors import GLMError, listing
from pyglm.model_frame.coefficients import AnyModel
from pyglm.model_frame.training import Training

_LARGEST, _SMALLEST = 1e150, 1e-150  # values whose squares a float can hold


def placed(training: Training, control: Control) -> Training:
    """The rows as `control` wants them: showing progress, and on its device if it names one."""
    design = training.design
    if isinstance(design.rows, MemoryRows):
        design.rows.progress = Progress(control.progress)
    if control.device is None or isinstance(design.rows, DeviceRows):
        return training
    return replace(training, design=design.with_rows(on_device(design.rows, control.device)))


def check_scales(model: AnyModel, training: Training) -> None:
    """Refuse columns whose squares would overflow or underflow."""
    max_abs = training.design.max_abs
    extreme = (max_abs > _LARGEST) | ((max_abs < _SMALLEST) & (max_abs > 0.0))
    if np.count_nonzero(extreme):
        names = model.names[training.design.from_raw(extreme * 1.0) != 0]
        raise GLMError(
            f"The values of {listing(names)} are of size {max_abs[extreme][0]:.0e}, too extreme to "
            "square. Change their units."
        )
