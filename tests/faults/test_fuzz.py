"""A quick, seeded share of the campaign. A trial raises unless it ends in a result or a PplError."""

import pytest

from tests.faults import campaign

QUICK = {
    "text": 150,
    "bugs-text": 80,
    "r-data": 200,
    "damaged": 25,
    "damaged-bugs": 12,
    "wild": 12,
    "sound": 8,
}


@pytest.mark.parametrize(("kind", "seeds"), QUICK.items())
def test_a_result_or_one_of_our_errors(kind, seeds):
    outcomes = {campaign.trial(kind, seed) for seed in range(seeds)}
    assert campaign.RAN in outcomes  # or else only the first refusal was tried


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 150), marks=pytest.mark.slow)], ids=str)
def test_generated_models_agree_with_weighted_draws_from_the_prior(seeds):
    assert campaign.COMPARED in {campaign.trial("compared", seed) for seed in seeds}
