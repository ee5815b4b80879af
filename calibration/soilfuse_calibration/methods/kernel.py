"""The kernel sum, on the blocks that a recipe names."""

from soilfuse_calibration.methods.fitter import Fitter, Sensors
from soilfuse_calibration.methods.formula import Member
from soilfuse_calibration.methods.kernel_blocks import Block, linear_block, radial_block, variables_block
from soilfuse_calibration.methods.kernel_sum import KernelSum
from soilfuse_calibration.methods.recipe import Kernel, read_recipe
from soilfuse_drivers.scans import Sensor


def fit(fitter: Fitter, sensors: Sensors) -> Member:
    if (KernelSum, sensors) not in fitter.noiseless:
        blocks = [block for sensor in sensors for block in _blocks(fitter, sensor)]
        fitter.noiseless[KernelSum, sensors] = KernelSum(fitter.task, blocks)
    kernel_sum: KernelSum = fitter.noiseless[KernelSum, sensors]
    return kernel_sum.member(fitter.task.field_scans, needs_out_of_fold=not fitter.task.averages)


def _blocks(fitter: Fitter, sensor: Sensor) -> list[Block]:
    """A recipe that names no blocks for a sensor takes the default's."""
    if (Block, sensor) not in fitter.noiseless:
        recipe = fitter.recipe if fitter.recipe.sensor(sensor).kernel != Kernel() else read_recipe("auto")
        names = recipe.sensor(sensor).kernel
        kinds = (linear_block, names.linear), (variables_block, names.each_variable), (radial_block, names.radial)
        fitter.noiseless[Block, sensor] = [
            make(fitter.task.training, view.expr)
            for make, views in kinds
            for view in fitter.views(recipe, sensor, views).values()
        ]
    blocks: list[Block] = fitter.noiseless[Block, sensor]
    return blocks
