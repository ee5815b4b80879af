"""Methods that weigh other methods' predictions, by one of the rules in fusion.py."""

import numpy as np

from soilfuse_calibration.methods import fusion
from soilfuse_calibration.methods.fitter import Fitter, Method, Sensors
from soilfuse_calibration.methods.formula import Member, weighted


def fused(name: str, rule: fusion.Rule, *member_names: str) -> Method:
    def fit(fitter: Fitter, sensors: Sensors) -> Member:
        members = [fitter.member(each) for each in member_names]
        training, targets = fitter.task.training, fitter.task.targets
        predictions = [member.out_of_fold for member in members]
        if fitter.recipe.fusion_residuals == "noise-modified":
            rng = np.random.default_rng(fitter.recipe.seed)
            predictions = [
                fusion.noise_modified(training.values(member.formula.expression()), member.out_of_fold, targets, rng)
                for member in members
            ]
        by_attribute = np.stack(predictions, axis=-1).swapaxes(0, 1)
        weights, intercepts = zip(
            *(rule(own, values, training.weights) for own, values in zip(by_attribute, targets.T))
        )
        fitter.weights[name] = np.array(weights).T
        return weighted(members, fitter.weights[name], np.array(intercepts))

    return Method(fit, members=member_names)
