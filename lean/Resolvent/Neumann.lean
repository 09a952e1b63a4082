import Resolvent.Mask
import Resolvent.Series

/-! The Neumann sum v + Av + … + Aᴴv, and its distance from the exact read. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {n : Nat} {A : Matrix R n n} {x v : Fin n → R} {ρ : R}

/-- The sum by Horner's rule, one product a hop. -/
def neumann (A : Matrix R n n) (v : Fin n → R) : Nat → Fin n → R
  | 0 => v
  | hops + 1 => fun i => v i + (A *ᵥ neumann A v hops) i

/-- `resolvent.neumann_resolvent`. -/
def neumannResolvent (A : Matrix R n n) (v : Fin n → R) (hops : Nat) (mask : Mask n) : Fin n → R :=
  neumann (restrict mask A) (keep mask v) hops

theorem neumann_eq_series (A : Matrix R n n) (v : Fin n → R) (hops : Nat) :
    neumann A v hops = series A (hops + 1) *ᵥ v := by
  funext i
  induction hops generalizing i with
  | zero => simp only [neumann, series, add_mulVec, zero_mulVec, Semiring.pow_zero, one_mulVec]; grind
  | succ hops ih =>
    have horner : series A (hops + 1 + 1) = 1 + A * series A (hops + 1) := by
      have := (telescope A (hops + 1)).1
      rw [series]
      generalize A ^ (hops + 1) = power, series A (hops + 1) = S at *
      rw [show power = 1 - (1 - A) * S by rw [this]; grind only]
      grind only
    rw [horner, add_mulVec, one_mulVec, mul_mulVec, neumann, funext ih]

theorem neumann_error (within : RowsWithin A ρ) (gain : ρ < 1) (solves : Solves A x v) (hops : Nat) :
    maxAbs (fun i => x i - neumann A v hops i) ≤ ρ ^ (hops + 1) / (1 - ρ) * maxAbs v := by
  have step {y : Fin n → R} {c : R} (h : maxAbs y ≤ c) : maxAbs (A *ᵥ y) ≤ ρ * c :=
    Std.le_trans (rowsWithin_contracts within y) (mul_le_mul_of_nonneg_left h within.1)
  have fixed := solves_iff.mp solves
  induction hops with
  | zero =>
    have error : (fun i => x i - neumann A v 0 i) = A *ᵥ x :=
      funext fun i => by rw [neumann]; grind only [fixed i]
    have := step (solution_bound within gain solves)
    rw [error, Semiring.pow_one]
    grind only
  | succ hops ih =>
    have error : (fun i => x i - neumann A v (hops + 1) i) = A *ᵥ fun i => x i - neumann A v hops i :=
      funext fun i => by rw [mulVec_sub, neumann]; grind only [fixed i]
    have := step ih
    rw [error, Semiring.pow_succ]
    generalize ρ ^ (hops + 1) = power at *
    grind only

/-- The stopping rule of `resolvent.linear.iterate`: the tail after the term t is at most ρ/(1 − ρ) · max|t|. -/
theorem neumann_tail (within : RowsWithin A ρ) (gain : ρ < 1) (solves : Solves A x v) (hops : Nat) :
    maxAbs (fun i => x i - neumann A v hops i) ≤ ρ / (1 - ρ) * maxAbs ((A ^ hops) *ᵥ v) := by
  have residual : (fun i => v i + (A *ᵥ neumann A v hops) i - neumann A v hops i) = A *ᵥ (A ^ hops) *ᵥ v := by
    funext i
    rw [← mul_mulVec, mul_pow_self, ← Semiring.pow_succ, show v i + _ = neumann A v (hops + 1) i from rfl,
      neumann_eq_series, neumann_eq_series, series, add_mulVec]
    grind only
  have error := residual_bounds_error within gain solves (neumann A v hops)
  rw [residual, le_div_iff (by grind only)] at error
  rw [Field.div_mul, le_div_iff (by grind only)]
  exact Std.le_trans error (rowsWithin_contracts within _)

/-- `iterate` may sum the series of (A − g)v in place of that of v. -/
theorem deflated_solution {g : R} {y : Fin n → R} (gain : g ≠ 1) (solves : Solves A y fun i => (A *ᵥ v) i - g * v i) :
    Solves A (fun i => (v i + y i) / (1 - g)) v := solves_iff.mpr fun i => by
  have := solves_iff.mp solves i
  simp only [mulVec, Field.mul_div, Semiring.left_distrib, sum_div, sum_add] at this ⊢
  grind only

theorem neumannResolvent_error {mask : Mask n} (within : RowsWithin A ρ) (gain : ρ < 1)
    (solves : Solves (restrict mask A) x (keep mask v)) (hops : Nat) :
    maxAbs (fun i => x i - neumannResolvent A v hops mask i) ≤ ρ ^ (hops + 1) / (1 - ρ) * maxAbs (keep mask v) :=
  neumann_error (restrict_within within mask) gain solves hops

end Resolvent
