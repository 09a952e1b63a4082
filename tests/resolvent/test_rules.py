import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import resolvent
from tests.resolvent.support import Draw, assert_near, every_dtype, every_size, examples


def share_of_directions(points, count=20_000):
    """Off by at most one direction, as each corner wins a single arc."""
    angles = (torch.arange(count, dtype=torch.float64, device=points.device) + 0.3) * math.tau / count
    distinct, which, copies = points.double().unique(dim=0, return_inverse=True, return_counts=True)
    winners = (torch.stack([angles.cos(), angles.sin()], 1) @ distinct.T).argmax(1)
    return (winners.bincount(minlength=len(distinct)) / copies / count)[which]


@pytest.mark.parametrize(
    ("points", "shares"),
    [
        ([(0, 0)], [1]),
        ([(1, 1), (1, 1)], [1 / 2, 1 / 2]),
        ([(0, 0), (1, 0), (2, 0)], [1 / 2, 0, 1 / 2]),
        ([(0, 0), (1, 0), (0, 1)], [1 / 4, 3 / 8, 3 / 8]),
        ([(0, 0), (2, 0), (2, 2), (0, 2), (1, 1), (1, 0), (0, 0)], [1 / 8, 1 / 4, 1 / 4, 1 / 4, 0, 0, 1 / 8]),
    ],
)
@pytest.mark.parametrize("copies", [1, 64])
def test_hull_shares_of_known_shapes_are_exact(points, shares, copies, device):
    points, shares = (torch.tensor(x * copies, dtype=torch.float64, device=device) for x in (points, shares))
    assert_near(resolvent.hull_angle_share(points), shares / copies, 1e-12)


@every_size
@every_dtype
def test_the_hull_share_is_the_share_of_directions_won(size, dtype, device):
    points = Draw(device, dtype).normal(size, 2)
    shares = resolvent.hull_angle_share(points)
    assert (shares - share_of_directions(points, 5000)).abs().max() < 2.1e-4
    assert shares.sum().item() == pytest.approx(1, abs=1e-5)


@examples(60)
@given(st.lists(st.tuples(st.integers(-3, 3), st.integers(-3, 3)), min_size=1, max_size=12), st.sampled_from([1, 20]))
def test_points_that_coincide_or_line_up_get_the_right_hull_share(points, copies):
    points = torch.tensor(points * copies, dtype=torch.float32)
    assert (resolvent.hull_angle_share(points) - share_of_directions(points)).abs().max() < 1e-4


def test_every_point_of_a_large_circle_is_a_corner(device):
    angles = torch.arange(1200, dtype=torch.float64, device=device) * math.tau / 1200
    shares = resolvent.hull_angle_share(torch.stack([angles.cos(), angles.sin()], 1))
    assert_near(shares, torch.full_like(angles, 1 / 1200), 1e-9)


@pytest.mark.parametrize("size", [6, 60])
def test_the_hull_shares_gradient_matches_finite_differences(size, device):
    draw = Draw(device)
    points, mask = draw.normal(2, size, 2).requires_grad_(), draw.mask(2, size)
    assert torch.autograd.gradcheck(lambda x: resolvent.hull_angle_share(x, mask), [points], fast_mode=True)


def test_the_vote_matches_the_exact_chance_for_two_candidates(device):
    x = Draw(device).normal(50, 2, 3)
    first, second = x.unbind(1)
    exact = torch.special.ndtr((second.square() - first.square()).sum(1) / (2 * 1.5 * (first - second).norm(dim=1)))
    assert (resolvent.ShiftVote(3, 1.5, draws=4096)(x)[:, 0] - exact).abs().max() < 0.01


def test_the_vote_goes_from_the_distance_pick_to_the_hull_share_as_the_shift_grows(device):
    x = Draw(device).normal(50, 6, 2)
    assert torch.equal(resolvent.ShiftVote(2, 0.0)(x).argmax(1), resolvent.Distance(2)(x).argmax(1))
    assert (resolvent.ShiftVote(2, 1e4, draws=8192)(x) - resolvent.hull_angle_share(x)).abs().max() < 0.01


def test_twins_split_their_votes():
    votes = resolvent.ShiftVote(2, 1.0)(torch.tensor([[[1.0, 0.0], [1.0, 0.0], [-1.0, 0.0]]]))
    assert votes[0].tolist() == pytest.approx([0.25, 0.25, 0.5], abs=0.01)


def test_a_rule_reads_only_its_columns():
    assert resolvent.Distance(3, columns=[0, 2])(torch.tensor([[[3.0, 99.0, 4.0]]])).tolist() == [[-5.0]]


def test_lin1_is_the_normal_chance_of_ending_within_the_radius():
    distance, spread = torch.tensor([1.0, 3.0, 0.5, 2.0, 1.0, 11.0]), torch.tensor([5.0, 2.0, 0.0, 0.0, 0.0, 1.0])
    expected = [0.5, 0.1586553, 1, 0, 0.5, 7.619853e-24]
    assert resolvent.lin1(distance, spread, 1.0).tolist() == pytest.approx(expected, rel=1e-4, abs=0)
    assert resolvent.lin1(distance, spread, 1.0, distance < 0).tolist() == [0] * 6


def test_the_lin1_rule_ranks_as_lin1_does_and_still_ranks_where_lin1_is_zero(device):
    rule = resolvent.Lin1(2, 1.0, distance_column=0, log_spread_column=1)
    x = Draw(device).normal(20, 8, 2).abs()
    assert torch.equal(rule(x).argsort(1), resolvent.lin1(x[..., 0], x[..., 1].exp(), 1.0).argsort(1))
    assert rule(torch.tensor([[[900.0, 0.0], [800.0, 0.0]]])).argmax() == 1
