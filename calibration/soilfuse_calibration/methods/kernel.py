"""The kernel sum, on the blocks that a recipe names."""

from functools import cache

from soilfuse_calibration.graph.expression import Expr
from soilfuse_calibration.methods.fitter import Fitter, Sensors
from soilfuse_calibration.methods.formula import Member
from soilfuse_calibration.methods.kernel_blocks import (
    Block,
    Components,
    LinearBlock,
    RadialBlock,
    VariablesBlock,
    regions_block,
    whitened_block,
)
from soilfuse_calibration.methods.kernel_sum import KernelSum
from soilfuse_calibration.methods.landmarks import choose_landmarks
from soilfuse_calibration.methods.recipe import Kernel, read_recipe
from soilfuse_drivers.scans import Array, Sensor


def fit(fitter: Fitter, sensors: Sensors) -> Member:
    """Full and short scans are solved for at once, since they share nearly all the work."""
    if (KernelSum, sensors) not in fitter.noiseless:
        kinds = [fitter.task.field_scans]
        if fitter.short_scans and "xrf" in sensors:
            kinds.append(fitter.short_scans)
        members = KernelSum(fitter.task, blocks_of(fitter, sensors), _landmarks(fitter)).members(kinds)
        fitter.noiseless[KernelSum, sensors] = dict(zip(kinds, members))
    member: Member = fitter.noiseless[KernelSum, sensors][fitter.task.field_scans]
    return member


def blocks_of(fitter: Fitter, sensors: Sensors) -> list[Block]:
    for sensor in sensors:
        if (Block, sensor) not in fitter.noiseless:
            fitter.noiseless[Block, sensor] = _blocks(fitter, sensor)
    return [block for sensor in sensors for block in fitter.noiseless[Block, sensor]]


def _landmarks(fitter: Fitter) -> Array:
    if choose_landmarks not in fitter.noiseless:
        recipe = fitter.recipe
        fitter.noiseless[choose_landmarks] = choose_landmarks(fitter.task.training, recipe.landmarks, recipe.seed)
    landmarks: Array = fitter.noiseless[choose_landmarks]
    return landmarks


def _blocks(fitter: Fitter, sensor: Sensor) -> list[Block]:
    """A recipe that names no blocks for a sensor takes the default's."""
    recipe = fitter.recipe if fitter.recipe.sensor(sensor).kernel != Kernel() else read_recipe("auto")
    names, training, landmarks = recipe.sensor(sensor).kernel, fitter.task.training, _landmarks(fitter)
    components = cache(lambda term: Components.of(training, term))

    def terms(views: tuple[str, ...]) -> list[Expr]:
        return [view.expr for view in fitter.views(recipe, sensor, views).values()]

    return [
        *(LinearBlock(training, term, landmarks) for term in terms(names.linear)),
        *(regions_block(training, term, landmarks) for term in terms(names.regions)),
        *(whitened_block(training, components(term), landmarks) for term in terms(names.whitened)),
        *(VariablesBlock(training, term, landmarks) for term in terms(names.each_variable)),
        *(RadialBlock(training, components(term), landmarks) for term in terms(names.radial)),
    ]
