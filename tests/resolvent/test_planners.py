from types import SimpleNamespace

import pytest
import torch
from gymnasium.spaces import Box
from pytorch_mppi import KMPPI, MPPI, SMPPI, MPPI_Batched
from stable_worldmodel import PlanConfig
from stable_worldmodel.protocols import Actionable
from stable_worldmodel.solver import CEMSolver, GradientSolver, ICEMSolver, MPPISolver, PredictiveSamplingSolver
from stable_worldmodel.wm.lewm import LeWM
from stable_worldmodel.wm.pldm import PLDM
from torch import nn

from resolvent import (
    DeepSets,
    Distance,
    HullAngle,
    MppiCost,
    Reranker,
    ShiftVote,
    SolverCost,
    endpoint_costs,
    endpoint_features,
    ranked_costs,
)
from resolvent.training import train

FEATURES = 6  # of endpoints in the plane
OFFSET = (0, 1)
GOAL = torch.tensor([1.0, 0.5])


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Toward(nn.Module):
    """Likes the endpoints that lie near `aim`, measured from the goal."""

    def __init__(self, aim=(0.0, -1.0)):
        super().__init__()
        self.register_buffer("aim", torch.tensor(aim))

    def forward(self, x):
        return -(x[..., :2] - self.aim).norm(dim=2)


def distances(predicted, goal=GOAL):
    return (predicted - goal[..., None, :]).norm(dim=2)


@pytest.mark.parametrize("candidates", [1, 100, 1000])
def test_the_base_costs_are_handed_out_in_the_rankers_order(candidates, device):
    ranker, predicted = DeepSets(FEATURES).to(device), torch.randn(3, candidates, 2).to(device)
    goal = torch.randn(3, 2).to(device)
    costs = endpoint_costs(ranker, predicted, goal)
    torch.testing.assert_close(costs.sort().values, distances(predicted, goal).sort().values, rtol=1e-3, atol=0)
    assert (ranker(endpoint_features(predicted, goal)).gather(1, costs.argsort()).diff() <= 0).all()
    assert not costs.requires_grad


@pytest.mark.parametrize("rule", [HullAngle(FEATURES, columns=OFFSET), ShiftVote(FEATURES, 3.0, columns=OFFSET)])
def test_candidates_that_a_rule_ties_follow_its_favourites_nearest_first(rule):
    predicted = torch.randn(1, 1000, 2)
    scores, order = (
        rule(endpoint_features(predicted, GOAL[None]))[0],
        endpoint_costs(rule, predicted, GOAL)[0].argsort(),
    )
    favourites = int((scores > 0).sum())
    assert 0 < favourites < 500  # most are tied at 0
    assert (scores[order[:favourites]] > 0).all()
    assert (distances(predicted)[0, order[favourites:]].diff() >= 0).all()


@pytest.mark.parametrize("level", [0.0, 5.0, -5.0])
def test_equal_base_costs_do_not_hide_the_order(level):
    features = torch.randn(2, 1000, 2)
    costs = ranked_costs(Toward(), features, torch.full((2, 1000), level))
    assert (costs.gather(1, Toward()(features).argsort(descending=True, stable=True)).diff() > 0).all()
    assert (costs - level).abs().max() < 2e-3


def test_a_head_trained_on_16_candidates_finds_the_top_tenth_of_1000():
    """Every endpoint truly lies 0.7 to the right of its prediction, which distance does not know."""

    def draw(episodes, candidates):
        predicted, goal = torch.randn(episodes, candidates, 2), torch.randn(episodes, 2) / 2
        return predicted, goal, distances(predicted + torch.tensor([0.7, 0]), goal)

    def found(costs, truth):
        elite = costs.topk(costs.shape[1] // 10, largest=False).indices
        return (truth.argsort().argsort().gather(1, elite) < elite.shape[1]).float().mean()

    ranker, (predicted, goal, truth) = DeepSets(FEATURES), draw(2000, 16)
    features = endpoint_features(predicted, goal)
    train(ranker, list(ranker.parameters()), features, -truth, objective="cost", steps=200, batch=32)
    for candidates in (100, 1000):
        predicted, goal, truth = draw(50, candidates)
        assert found(endpoint_costs(ranker, predicted, goal), truth) > 0.9
        assert found(distances(predicted, goal), truth) < 0.4


class Penalised(Toward):
    def forward(self, x):
        return super().forward(x), x.square().mean()


class NamesMask(Toward):
    def forward(self, x, *, mask=None):
        return super().forward(x) * mask


class NeedsSecond(Toward):
    def forward(self, x, real):
        return super().forward(x) * real


class HasOtherOption(Toward):
    def forward(self, x, sign=None):
        return super().forward(x) * (1 if sign is None else -1)


@pytest.mark.parametrize("kind", [Penalised, NamesMask, NeedsSecond, HasOtherOption])
def test_every_form_of_forward_that_grading_takes_works(kind):
    predicted = torch.randn(2, 100, 2)
    assert torch.equal(endpoint_costs(kind(), predicted, GOAL), endpoint_costs(Toward(), predicted, GOAL))


def test_the_ranker_runs_in_eval_mode_and_is_left_as_it_was():
    ranker = nn.Sequential(nn.Dropout(0.5), nn.Linear(FEATURES, 1).eval(), nn.Flatten())
    predicted = torch.randn(2, 100, 2)
    assert torch.equal(endpoint_costs(ranker, predicted, GOAL), endpoint_costs(ranker, predicted, GOAL))
    assert [module.training for module in ranker.modules()] == [True, True, False, True]


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_a_planner_may_work_in_another_precision_than_the_ranker(dtype):
    ranker, predicted = nn.Sequential(nn.Linear(FEATURES, 1), nn.Flatten()), torch.randn(2, 100, 2).to(dtype)
    costs = endpoint_costs(ranker, predicted, GOAL)
    torch.testing.assert_close(costs.float(), endpoint_costs(ranker, predicted.float(), GOAL))
    assert endpoint_costs(ranker, predicted, GOAL, distances(predicted).to(dtype)).dtype == dtype


def test_a_rollout_that_diverged_costs_infinity_and_spoils_no_other():
    ranker, predicted = DeepSets(FEATURES), torch.randn(2, 100, 2)
    whole = endpoint_costs(ranker, predicted, GOAL)
    predicted[0, 7], predicted[0, 50] = torch.nan, -torch.inf
    costs = endpoint_costs(ranker, predicted, GOAL)
    assert costs[0, [7, 50]].tolist() == [torch.inf] * 2
    assert costs.isfinite().sum() == 198
    assert torch.equal(costs[1], whole[1])


@pytest.mark.parametrize(
    ("ranker", "predicted", "goal", "cause"),
    [
        (Toward(), torch.zeros(100, 2), GOAL, r"endpoints \[B, K, D\].*not \[100, 2\] and \[2\]"),
        (Toward(), torch.zeros(1, 100, 4), GOAL, r"not \[1, 100, 4\] and \[2\]"),
        (Toward(), torch.zeros(2, 100, 2), torch.zeros(3, 2), r"and \[3, 2\]"),
        (Toward(), torch.full((1, 100, 2), torch.nan), GOAL, "No candidate of episode 0"),
        (Toward((torch.nan, 0.0)), torch.zeros(1, 100, 2), GOAL, "Toward gave NaN scores"),
        (DeepSets(2), torch.zeros(1, 100, 2), GOAL, r"takes x of shape \[B, K, 2\]"),
        (nn.Linear(FEATURES, 1), torch.zeros(1, 100, 2), GOAL, r"must give scores \[1, 100\].*not \[1, 100, 1\]"),
    ],
)
def test_a_wrong_shape_or_value_is_refused_with_its_cause(ranker, predicted, goal, cause):
    with pytest.raises(ValueError, match=cause):
        endpoint_costs(ranker, predicted, goal)


def test_a_ranker_built_for_one_k_is_told_so():
    with pytest.raises(RuntimeError, match="must take any K"):
        endpoint_costs(nn.Sequential(nn.Flatten(), nn.Linear(16 * FEATURES, 16)), torch.randn(1, 100, 2), GOAL)


def test_base_costs_of_the_wrong_shape_are_refused():
    with pytest.raises(ValueError, match=r"base costs \[B, K\].*\[100, 1\]"):
        ranked_costs(Toward(), torch.zeros(1, 100, 2), torch.zeros(100, 1))


def move(state, action):
    return state + action


def plan(kind, cost, **options):
    """Where three moves from the origin end, as pytorch-mppi plans them."""
    torch.manual_seed(0)
    free = lambda state, action: torch.zeros(len(state))  # noqa: E731
    planner = kind(move, free, 2, torch.eye(2) / 4, 500, 3, terminal_state_cost=cost, lambda_=0.05, **options)
    for _ in range(5):
        planner.command(torch.zeros(2), shift_nominal_trajectory=False)
    return planner.get_action_sequence().sum(0)


@pytest.mark.parametrize(
    ("kind", "options"),
    [(MPPI, {}), (MPPI, {"rollout_samples": 3}), (SMPPI, {"w_action_seq_cost": 0}), (KMPPI, {"num_support_pts": 3})],
)
def test_mppi_follows_the_ranker_and_with_distance_is_unchanged(kind, options):
    plain = plan(kind, lambda states, actions: distances(states[:, :, -1]), **options)
    unchanged = plan(kind, MppiCost(Distance(FEATURES, columns=OFFSET), GOAL), **options)
    torch.testing.assert_close(unchanged, plain, atol=1e-3, rtol=0)
    assert (plain - GOAL).norm() < 0.2
    assert (plan(kind, MppiCost(Toward(), GOAL), **options) - GOAL - Toward().aim).norm() < 0.3


def test_mppi_takes_a_users_own_endpoint_base_cost_features_and_a_new_goal():
    states, actions = torch.randn(2, 100, 3, 4), torch.randn(2, 100, 3, 2)
    effort = actions[0].square().sum((1, 2))
    cost = MppiCost(
        Distance(2),
        torch.zeros(2),
        base_cost=lambda states, actions: effort,
        endpoint=lambda states: states[:, :, -1, :2],
        features=lambda predicted, goal: predicted - goal[:, None],
    )
    cost.goal = GOAL
    costs = cost(states, actions)
    assert torch.equal(costs.argsort(), distances(states[:, :, -1, :2]).argsort())
    assert torch.equal(costs.sort().values, effort.sort().values.expand(2, -1))
    with pytest.raises(ValueError, match=r"states \[M, K, T, nx\]"):
        cost(states[0], actions[0])


def test_the_batched_controller_takes_the_costs_at_its_last_step():
    goals = torch.stack([GOAL, -GOAL])

    def running_cost(state, action, step):
        return endpoint_costs(Toward(), state.view(2, -1, 2), goals) if step == 2 else torch.zeros(len(state))

    planner = MPPI_Batched(
        lambda state, action, step: move(state, action),
        running_cost,
        nx=2,
        noise_sigma=torch.eye(2) / 4,
        num_envs=2,
        num_samples=500,
        horizon=3,
        lambda_=0.05,
        step_dependent_dynamics=True,
    )
    for _ in range(5):
        planner.command(torch.zeros(2, 2), shift_nominal_trajectory=False)
    assert (planner.U.sum(1) - goals - Toward().aim).norm(dim=1).max() < 0.3


class AwayFromTheBase(Reranker):
    """Steers to (-1, 0), whatever the base costs say."""

    def costs(self, predicted, base_costs):
        return distances(predicted[..., :2], torch.tensor([-1.0, 0.0]))


def test_mppi_takes_a_reranker_which_needs_no_goal():
    def base_cost(states, actions):
        return distances(states[:, :, -1])

    assert torch.equal(plan(MPPI, MppiCost(Reranker(), base_cost=base_cost)), plan(MPPI, base_cost))
    assert torch.equal(plan(MPPI, MppiCost(Reranker(), GOAL)), plan(MPPI, base_cost))
    assert (plan(MPPI, MppiCost(AwayFromTheBase(), base_cost=base_cost)) - torch.tensor([-1, 0])).norm() < 0.3
    with pytest.raises(ValueError, match="A goal is needed"):
        plan(MPPI, MppiCost(Reranker()))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, pixels, interpolate_pos_encoding):
        return SimpleNamespace(last_hidden_state=self.scale * pixels[:, None])


class Predictor(nn.Module):
    def forward(self, state, action):
        return move(state, action)


@pytest.fixture(params=[LeWM, PLDM])
def model(request):
    """A model of stable-worldmodel whose latent is a position in the plane, and whose actions are moves."""
    return request.param(Encoder(), Predictor(), nn.Identity())


def solve(kind, cost, **options):
    """Where three moves from the origin end, as a solver of stable-worldmodel plans them."""
    solver = kind(cost, num_samples=300, **options)
    solver.configure(action_space=Box(-3, 3, (1, 2)), n_envs=1, config=PlanConfig(3, receding_horizon=3))
    info = {"pixels": torch.zeros(1, 1, 2), "goal": GOAL[None, None], "action": torch.zeros(1, 1, 2)}
    return solver.solve(info)["actions"][0].sum(0)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (CEMSolver, {"n_steps": 5}),
        (ICEMSolver, {"n_steps": 5}),
        (MPPISolver, {"n_steps": 5}),
        (PredictiveSamplingSolver, {}),
    ],
)
def test_a_solver_follows_a_ranker_or_a_reranker_and_with_distance_is_unchanged(model, kind, options):
    plain = solve(kind, model, **options)
    assert (plain - GOAL).norm() < 0.3
    for same in (Distance(FEATURES, columns=OFFSET), Reranker()):
        torch.testing.assert_close(solve(kind, SolverCost(model, same), **options), plain, atol=1e-3, rtol=0)
    assert (solve(kind, SolverCost(model, Toward()), **options) - GOAL - Toward().aim).norm() < 0.3
    assert (solve(kind, SolverCost(model, AwayFromTheBase()), **options) - torch.tensor([-1, 0])).norm() < 0.3


def test_a_solver_sees_an_actor_only_where_the_model_has_one(model):
    assert not isinstance(SolverCost(model, Toward()), Actionable)
    model.get_action = lambda info: "its action"
    assert SolverCost(model, Toward()).get_action({}) == "its action"


def test_a_gradient_solver_and_a_model_without_a_cost_or_with_other_keys_are_told_what_to_do(model):
    with pytest.raises(ValueError, match="no gradient"):
        solve(GradientSolver, SolverCost(model, Toward()), n_steps=1)
    with pytest.raises(ValueError, match=r"Predictor has no get_cost.*ShootingCostEvaluator"):
        SolverCost(model.predictor, Toward())
    model.get_cost = lambda info, candidates: candidates.sum((2, 3))
    with pytest.raises(ValueError, match=r"no goal_emb or predicted_emb in info, which holds pixels.*Pass `endpoints`"):
        solve(CEMSolver, SolverCost(model, Toward()))
