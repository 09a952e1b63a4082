import Resolvent.Instances.Reads

/-! The results about order, padding, rankings and hulls, applied to rational numbers. -/

namespace Resolvent.Instances
open Matrix

/-! ### Order and padding -/

def shuffle : Fin 4 → Fin 4 := vector #v[2, 0, 3, 1]

/-- The three real candidates, in another order. -/
def real : Fin 3 → Fin 4 := vector #v[3, 0, 1]

theorem real_relists : Relists real mask := by evaluate

theorem coupling_shuffled : signedCoupling (q ∘ shuffle) (k ∘ shuffle) ρ (mask ∘ shuffle) = relist shuffle A :=
  signed_coupling_permuted (by evaluate) q k ρ mask

theorem solution_shuffled : vector #v[0, 3, 1 / 2, -1] = x ∘ shuffle :=
  signed_solution_permuted (by evaluate) ρ_nonneg ρ_lt_one x_solves (by evaluate)

theorem coupling_unpadded : signedCoupling (q ∘ real) (k ∘ real) ρ (mask ∘ real) = relist real A :=
  signed_coupling_relisted real_relists q k ρ

theorem solution_unpadded : vector #v[1 / 2, 3, -1] = x ∘ real :=
  signed_solution_relisted real_relists ρ_nonneg ρ_lt_one x_solves (by evaluate)

theorem system_unpadded : Solves (relist real (restrict mask A)) (x ∘ real) (keep mask v ∘ real) :=
  solution_relisted real_relists x_solves_masked

theorem neumann_unpadded :
    neumannResolvent (relist real A) (v ∘ real) 4 (mask ∘ real) = neumannResolvent A v 4 mask ∘ real :=
  neumann_relisted real_relists A v 4

theorem softmax_unpadded : normalise (restrict (mask ∘ real) (relist real weights)) = relist real maskedAttention :=
  softmax_relisted real_relists weights

/-! ### Rank-inertness -/

def mixed : Fin 4 → Rat := linearResolvent x (1 / 2) (-1 / 8) g

theorem mixed_solves : Solves (g • linearEquivariant 4 (1 / 2 : Rat) (-1 / 8)) mixed x :=
  linear_closed_form (by evaluate) (by evaluate) x

theorem mixed_keeps_order (i j : Fin 4) : mixed i < mixed j ↔ x i < x j := rank_inert (by evaluate) mixed_solves i j

theorem mixed_spectrum : EigenvaluesBelowOne (g • linearEquivariant 4 (1 / 2 : Rat) (-1 / 8)) :=
  eigenvalues_within (ρ := 9 / 16) (by evaluate) (by evaluate)

theorem mixed_keeps_order_by_spectrum (i j : Fin 4) : mixed i < mixed j ↔ x i < x j :=
  rank_inert_of_spectrum mixed_spectrum mixed_solves i j

/-! ### Reach: candidate 0 is exactly 2ε behind -/

theorem second_within_reach : WithinReach mask base (1 / 4) 0 :=
  pick_within_reach (δ := vector #v[-1 / 4, 0, 0, 1 / 4]) (by evaluate) (by evaluate)

theorem second_reachable : ∃ δ : Fin 4 → Rat, (∀ i, |δ i| ≤ 1 / 4) ∧ Cheapest mask (fun i => base i + δ i) 0 :=
  reach_is_tight (by evaluate) second_within_reach

theorem last_within_wide_reach : WithinReach mask base (1 / 2) 1 :=
  wide_reach_excludes_nothing (by evaluate) (by evaluate) mask 1

/-! ### A triangle with a point inside -/

def points : Matrix Rat 4 2 := matrix #v[#v[0, 0], #v[4, 0], #v[0, 4], #v[1, 1]]

theorem centre_never_extreme (direction : Fin 2 → Rat) :
    ∃ j, j ≠ 3 ∧ dot (points 3) direction ≤ dot (points j) direction :=
  inner_point_never_extreme (weights := vector #v[1 / 2, 1 / 4, 1 / 4, 0]) (by evaluate) direction

end Resolvent.Instances
