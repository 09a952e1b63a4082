import pytest
import torch
from torch import nn

from resolvent.errors import Diverged, UsageError
from resolvent.training import soft_targets, train


@pytest.fixture
def features():
    return torch.randn(512, 5, 2, generator=torch.Generator().manual_seed(0))


def values_for(objective, features):
    return {"hit": features[..., 0].softmax(1), "success": features[..., 0].sigmoid(), "cost": features[..., 0] - 9}[
        objective
    ]


@pytest.mark.parametrize("objective", ["hit", "success", "cost"])
def test_it_learns_the_best_real_candidate_when_padding_scores_minus_infinity(features, objective):
    weight = nn.Parameter(torch.tensor([-0.1, 0.3]))
    mask = torch.arange(5) < 1 + torch.arange(512)[:, None] % 5
    values = values_for(objective, features).masked_fill(~mask, 99)
    train(
        lambda x, real: (x @ weight).masked_fill(~real, -torch.inf),
        [weight],
        features,
        values,
        mask,
        objective=objective,
        steps=150,
    )
    assert weight[0] > 10 * weight[1].abs()


@pytest.mark.parametrize("objective", ["hit", "success", "cost"])
@pytest.mark.parametrize("emphasis", [1, 4])
def test_targets_rank_as_the_values_do(features, objective, emphasis):
    values = values_for(objective, features)
    assert torch.equal(soft_targets(values, None, objective, emphasis).argsort(1), values.argsort(1))


def test_the_temperature_lets_bounded_scores_fit(features):
    losses = train(lambda x: 0.05 * x[..., 0], [], features, (3 * features[..., 0]).softmax(1), steps=300)
    assert losses[-1] < 0.6 * losses[0]


def test_position_teaches_nothing(features):
    by_place = nn.Parameter(torch.zeros(5))
    train(lambda x: by_place.expand(len(x), 5), [by_place], features, torch.eye(5)[0].expand(512, 5), steps=100)
    assert by_place.abs().max() < 0.2


def test_the_penalty_is_added_and_a_transposed_parameter_is_updated_in_its_own_layout(features):
    weight, target = nn.Parameter(torch.zeros(2, 3).T), torch.arange(6.0).view(3, 2) / 10
    train(lambda x: (x[..., 0], (weight - target).square()), [weight], features, features[..., 0].softmax(1), steps=300)
    torch.testing.assert_close(weight.data, target, atol=0.01, rtol=0)


def test_divergence_is_raised_and_spoils_no_parameter(features):
    weight = nn.Parameter(torch.ones(2))
    with pytest.raises(Diverged):
        train(lambda x: (x @ weight).log(), [weight], features, features[..., 0].softmax(1), steps=50)
    assert weight.isfinite().all()


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (torch.ones(512, 4), r"\[512, 5, 2\], \[512, 4\]"),
        (torch.ones(500, 5), r"\[512, 5, 2\], \[500, 5\]"),
        (torch.ones(512, 5).index_fill(1, torch.tensor(2), torch.nan), "not finite"),
        (-torch.ones(512, 5), "negative"),
    ],
)
def test_values_that_would_teach_the_wrong_thing_are_refused(features, values, cause):
    with pytest.raises(UsageError, match=cause):
        train(lambda x: x[..., 0], [], features, values, steps=5)
