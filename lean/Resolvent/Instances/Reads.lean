import Resolvent.Instances.Numbers

/-! The results about the signed, Neumann, stochastic and low-rank reads, applied to rational numbers. -/

namespace Resolvent.Instances
open Matrix

theorem ρ_nonneg : 0 ≤ ρ := by evaluate
theorem ρ_lt_one : ρ < 1 := by evaluate
theorem g_nonneg : 0 ≤ g := by evaluate
theorem g_lt_one : g < 1 := by evaluate
theorem x_solves : Solves A x v := rfl
theorem x_solves_masked : Solves (restrict mask A) x (keep mask v) := by evaluate

/-! ### Any coupling with small rows -/

theorem A_within : RowsWithin A ρ := signed_rows_within q k mask ρ_nonneg

theorem A_masked_within : RowsWithin (restrict mask A) ρ := restrict_within A_within mask

theorem A_contracts : maxAbs (A *ᵥ x) ≤ ρ * maxAbs x := rowsWithin_contracts A_within x

theorem A_solvable (b : Fin 4 → Rat) : ∃ y, Solves A y b := solution_exists A_within ρ_lt_one b

theorem x_unique : (A_solvable v).choose = x := solution_unique A_within ρ_lt_one (A_solvable v).choose_spec x_solves

theorem x_bounded : maxAbs x ≤ maxAbs v / (1 - ρ) := solution_bound A_within ρ_lt_one x_solves

theorem guess_error : maxAbs (fun i => x i - v i) ≤ maxAbs (fun i => v i + (A *ᵥ v) i - v i) / (1 - ρ) :=
  residual_bounds_error A_within ρ_lt_one x_solves v

theorem padding_reads_zero : x 2 = 0 := masked_reads_zero x_solves_masked rfl

/-! ### Neumann -/

theorem four_hops : maxAbs (fun i => x i - neumann A v 4 i) ≤ ρ ^ 5 / (1 - ρ) * maxAbs v :=
  neumann_error A_within ρ_lt_one x_solves 4

theorem four_hops_tail : maxAbs (fun i => x i - neumann A v 4 i) ≤ ρ / (1 - ρ) * maxAbs ((A ^ 4) *ᵥ v) :=
  neumann_tail A_within ρ_lt_one x_solves 4

theorem four_masked_hops :
    maxAbs (fun i => x i - neumannResolvent A v 4 mask i) ≤ ρ ^ 5 / (1 - ρ) * maxAbs (keep mask v) :=
  neumannResolvent_error A_within ρ_lt_one x_solves_masked 4

theorem deflated : ∃ y : Fin 4 → Rat, Solves A (fun i => (v i + y i) / (1 - g)) v :=
  (A_solvable _).imp fun _ solves => deflated_solution (by evaluate) solves

/-! ### The signed coupling -/

theorem signed_solvable : ∃ y, Solves A y v ∧ ∀ z, Solves A z v → z = y :=
  signed_has_one_solution q k mask ρ_nonneg ρ_lt_one v

theorem signed_bounded : maxAbs x ≤ maxAbs v / (1 - ρ) := signed_solution_bound ρ_nonneg ρ_lt_one x_solves

theorem signed_two_hops :
    maxAbs (fun i => x i - neumannResolvent A v 2 mask i) ≤ ρ ^ 3 / (1 - ρ) * maxAbs (keep mask v) :=
  signed_neumann_error ρ_nonneg ρ_lt_one (by evaluate) 2

/-! ### The stochastic read -/

theorem maskedAttention_stochastic : StochasticOn mask maskedAttention := softmax_stochastic (by evaluate) (by evaluate)

theorem attention_within : RowsWithin (g • attention) g := stochastic_rows_within (by evaluate) g_nonneg

theorem read_between : -5 / 2 ≤ stochasticRead maskedAttention g x 1 ∧ stochasticRead maskedAttention g x 1 ≤ 11 / 4 :=
  stochastic_read_between maskedAttention_stochastic g_nonneg g_lt_one (v := (1 - g • maskedAttention) *ᵥ x) rfl
    (by evaluate) rfl

theorem plain_attention : stochasticRead attention 0 x = attention *ᵥ x := stochastic_read_at_zero_gain (by evaluate)

/-! ### The low-rank read -/

theorem hubs_stochastic : Stochastic (mul gathers listens) := stochastic_mul (by evaluate) (by evaluate)

theorem through_hubs : ∃ hubs, Solves (g • mul listens gathers) (lowRankRead listens g hubs x) x :=
  have ⟨hubs, small, _⟩ :=
    low_rank_exact (listens := listens) (gathers := gathers) (by evaluate) (by evaluate) g_nonneg g_lt_one x
  ⟨hubs, woodbury small⟩

end Resolvent.Instances
