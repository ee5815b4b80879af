"""What each flag on a result means, in words that an operator can act on.

A flag is a name, then a colon and the sensor or attribute where there is one.
"""

from typing import Literal

Quality = Literal["ok", "degraded", "rejected"]

# A scan with one of these is kept in the store, and left out of the prediction.
FAILURES = {
    "saturated": "The detector was saturated. Take a new white reference.",
    "low_signal": "Too little light came back. Check the lamp, the fibre and that the probe is on the soil.",
    "brighter_than_soil": "This is as bright as the white. Take the disc away, or take a new white on the real disc.",
    "instrument_alarm": "The instrument reported a fault in this scan. See its own display.",
    "no_live_time": "The scan has no live time. Measure again.",
    "dead_time": "The detector was overloaded. Lower the tube current or add a filter, and calibrate for that beam.",
    "low_count_rate": "Almost no X-rays came back. Put the cup on the window, and check that the tube fires.",
    "empty_window": "The spectrum shows none of a soil's lines. Put a filled cup on the window.",
    "voltage_too_high": "The tube ran above the voltage that it reported. Restart the XRF and measure again.",
    "voltage_too_low": "The tube ran below the voltage that it reported. Restart the XRF and measure again.",
    "wrong_beam": "The scan's voltage, current or filter is not the model's or the procedure's. "
    "Measure with their beams, and turn off any automatic current on the XRF.",
    "not_covered": "The scan does not span the model's wavelengths or energies.",
}
# These record something that was put right, and leave the quality as it is.
REMARKS = {
    "replicate_dropped": "An outlying replicate was left out of the mean.",
    "energy_drift": "The energy scale had drifted and was corrected. Run the instrument's energy calibration.",
    "no_skill": "The model could not predict this attribute in validation, so it is withheld.",
    "at_limit": "The estimate fell just outside what is possible, and is given as the limit.",
    "synthetic": "The soil or the model is synthetic. These are not measurements of real soil.",
    "emulated_position": "The demo made this position up.",
    "check_overdue": "A blank or a check soil was due and was skipped.",
    "clock_unsure": "The station's clock could not be trusted, so the time may be wrong.",
}
# With one of these, no value is published.
REJECTIONS = {
    "unlike_library": "This soil has features that the library lacks: it may be wet, or from another field. "
    "Dry it, or run `soilfuse select` and add lab values for it.",
    "beyond_library": "This soil lies beyond the library's range. Run `soilfuse select` and add lab values for it.",
    "untested_field": "This soil is not known to be from one of the library's fields, and the model has shown no skill "
    "on new ones. If it is from one, give its position, or name the field with --library-field on `soilfuse job` or "
    "`predict`. If not, run `soilfuse select` and add lab values for this field.",
    "too_noisy": "The spectrum is too noisy to be judged. Check the lamp and the fibre, or average more frames.",
    "moisture_unknown": "With no vis-NIR scan, the model cannot tell whether this soil is dry, as the XRF needs. "
    'Scan it with both, or dry it and set preparation = "dried".',
    "count_rate": "The count rate is far from the library's. Check that the cup is full and on the window.",
    "unlike_replicates": "The table's rows with this id are not alike, so they are not one soil. Correct the ids, "
    "or name the right column with --id.",
    "no_scan": "No scan passed its checks. Measure the sample again.",
    "no_model": "The scans are stored. Calibrate, then run `soilfuse repredict`.",
    "voided": "The operator voided this measurement.",
}
# Any other flag makes the result degraded.
ADVICE = {
    **FAILURES,
    **REJECTIONS,
    **REMARKS,
    "sensors_disagree": "The two sensors disagree. Check that both saw the same sample.",
    "positions_disagree": "The XRF positions disagree. Check that the same cup stayed on the window, and mix the soil.",
    "missing": "This sensor gave no usable scan, so the other answered alone, with wider intervals.",
    "moist_soil": "The soil is moist, which weakens its X-rays, so the vis-NIR answered alone. Dry it to use both.",
    "new_field": "This soil is not known to be from one of the library's fields, so the intervals are wider. A whole "
    "field may err one way: check it against the lab. If it is from one, give its position, or name the field with "
    "--library-field on `soilfuse job` or `predict`.",
    "incomplete": "Fewer positions or dishes were usable than the procedure asks for.",
    "interrupted": "The measurement was cut short. Measure the sample again.",
    "impossible": "The estimate and its whole interval are impossible, so it is withheld.",
    "replicate_spread": "The dishes differ more than usual. Mix the soil, and level its surface.",
    "warm_detector": "The XRF detector is warm. Let the instrument cool.",
    "white_drift": "The lamp had drifted much by the next white. Let it warm up, or take whites more often.",
    "reference_due": "The white reference was overdue. Take one, and this result will be corrected.",
    "reference_missed": "The white was overdue, and the lamp was off before the next, so its drift is not corrected. "
    "Take a white before you switch off.",
    "preparation_mismatch": "The soil is not prepared as the model's library was.",
    "instrument_mismatch": "The model was calibrated on another instrument.",
    "blank_failed": "The next blank showed contamination. Clean or replace the window, and measure again.",
    "check_failed": "The next check soil was out of tolerance. Find the cause, and measure again.",
}


def name_of(flag: str) -> str:
    return flag.partition(":")[0]


def fails(flags: tuple[str, ...] | list[str]) -> bool:
    return any(name_of(flag) in FAILURES for flag in flags)


def advice(flag: str) -> str:
    return ADVICE[name_of(flag)]
