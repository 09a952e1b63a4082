import Resolvent.Neumann

/-! The signed coupling A = ρ · offdiag(qkᵀ) / (row L1 norm + 1e-3), and its read (I − A)⁻¹v. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {n d : Nat} {ρ : R} {causal : Bool}

/-- qkᵀ between different real candidates, and 0 elsewhere. A causal candidate listens only to earlier ones. -/
def affinity (q k : Matrix R n d) (mask : Mask n) (causal : Bool) : Matrix R n n :=
  fun i j => if (if causal then j < i else i ≠ j) ∧ mask i ∧ mask j then dot (q i) (k j) else 0

def flooredCoupling (floor : R) (q k : Matrix R n d) (ρ : R) (mask : Mask n) (causal : Bool) : Matrix R n n :=
  fun i j => ρ * affinity q k mask causal i j / (∑ l, |affinity q k mask causal i l| + floor)

/-- `resolvent.signed_coupling`. -/
def signedCoupling (q k : Matrix R n d) (ρ : R) (mask : Mask n) (causal := false) : Matrix R n n :=
  flooredCoupling (1 / 1000) q k ρ mask causal

theorem signed_rows_within (q k : Matrix R n d) (mask : Mask n) (nonneg : 0 ≤ ρ) :
    RowsWithin (signedCoupling q k ρ mask causal) ρ := by
  refine ⟨nonneg, fun i => ?_⟩
  have norm := sum_nonneg fun l => abs_nonneg (affinity q k mask causal i l)
  have positive : 0 < ∑ l, |affinity q k mask causal i l| + 1 / 1000 := by grind
  simp only [signedCoupling, flooredCoupling, abs_div _ (Std.le_of_lt positive), abs_mul, abs_of_nonneg nonneg,
    sum_div, ← mul_sum, div_le_iff positive]
  exact mul_le_mul_of_nonneg_left (by grind) nonneg

theorem signed_already_masked (q k : Matrix R n d) (ρ : R) (mask : Mask n) :
    restrict mask (signedCoupling q k ρ mask causal) = signedCoupling q k ρ mask causal := by
  ext i j
  by_cases real : mask i ∧ mask j
  · exact if_pos real
  · have : affinity q k mask causal i j = 0 := if_neg fun h => real h.2
    simp only [restrict, if_neg real, signedCoupling, flooredCoupling, this]
    grind only

theorem signed_causal_lower (q k : Matrix R n d) (ρ : R) (mask : Mask n) :
    StrictlyLower (signedCoupling q k ρ mask (causal := true)) := fun i j later => by
  have : affinity q k mask true i j = 0 := if_neg fun h => Fin.not_lt.mpr later h.1
  simp only [signedCoupling, flooredCoupling, this]
  grind only

theorem signed_has_one_solution (q k : Matrix R n d) (mask : Mask n) (nonneg : 0 ≤ ρ) (gain : ρ < 1) (v : Fin n → R) :
    ∃ x, Solves (signedCoupling q k ρ mask causal) x v ∧ ∀ y, Solves (signedCoupling q k ρ mask causal) y v → y = x :=
  have within := signed_rows_within (causal := causal) q k mask nonneg
  have ⟨x, solves⟩ := solution_exists within gain v
  ⟨x, solves, fun _ other => solution_unique within gain other solves⟩

theorem signed_solution_bound {q k : Matrix R n d} {mask : Mask n} {x v : Fin n → R} (nonneg : 0 ≤ ρ) (gain : ρ < 1)
    (solves : Solves (signedCoupling q k ρ mask causal) x v) : maxAbs x ≤ maxAbs v / (1 - ρ) :=
  solution_bound (signed_rows_within q k mask nonneg) gain solves

theorem signed_neumann_error {q k : Matrix R n d} {mask : Mask n} {x v : Fin n → R} (nonneg : 0 ≤ ρ) (gain : ρ < 1)
    (solves : Solves (signedCoupling q k ρ mask causal) x (keep mask v)) (hops : Nat) :
    maxAbs (fun i => x i - neumannResolvent (signedCoupling q k ρ mask causal) v hops mask i)
      ≤ ρ ^ (hops + 1) / (1 - ρ) * maxAbs (keep mask v) :=
  neumannResolvent_error (signed_rows_within q k mask nonneg) gain (by rwa [signed_already_masked]) hops

/-- Two candidates with q = k = 1, at ρ = 1 and with no floor. -/
def poleCoupling : Matrix Rat 2 2 :=
  flooredCoupling (d := 1) (floor := 0) (fun _ _ => 1) (fun _ _ => 1) (ρ := 1) (fun _ => true) (causal := false)

/-- I − A is singular: every constant solves it for v = 0, and nothing does for v = 1. -/
theorem pole_at_gain_one :
    (∀ c, Solves poleCoupling (fun _ => c) fun _ => 0) ∧ ¬∃ x, Solves poleCoupling x fun _ => 1 := by
  have swaps : poleCoupling = fun i j => if i = j then 0 else 1 := Matrix.ext (by decide +kernel)
  simp only [solves_iff, swaps, Fin.forall_fin_two, mulVec, sum]
  constructor
  · simp; grind
  · simp; grind

end Resolvent
