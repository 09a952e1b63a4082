import Resolvent.Algebra.Matrix
import Resolvent.Algebra.Order

/-! The system (I − A)x = v when no row of A has an L1 norm above ρ < 1. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {n : Nat} {A : Matrix R n n} {x y v : Fin n → R} {ρ : R}

/-- (I − A)x = v. Values with several columns are solved one column at a time. -/
def Solves (A : Matrix R n n) (x v : Fin n → R) : Prop := (1 - A) *ᵥ x = v

/-- ‖A‖∞ ≤ ρ. -/
def RowsWithin (A : Matrix R n n) (ρ : R) : Prop := 0 ≤ ρ ∧ ∀ i, ∑ j, |A i j| ≤ ρ

theorem solves_iff : Solves A x v ↔ ∀ i, x i = v i + (A *ᵥ x) i := by
  simp only [Solves, funext_iff, sub_mulVec, one_mulVec]
  exact forall_congr' fun i => by grind

theorem rowsWithin_contracts (within : RowsWithin A ρ) (x : Fin n → R) : maxAbs (A *ᵥ x) ≤ ρ * maxAbs x :=
  maxAbs_le_iff.mpr ⟨mul_nonneg within.1 (maxAbs_nonneg x), fun i =>
    calc |(A *ᵥ x) i|
      _ ≤ ∑ j, |A i j * x j| := abs_sum_le _
      _ ≤ ∑ j, |A i j| * maxAbs x := sum_le_sum fun j =>
        abs_mul (A i j) _ ▸ mul_le_mul_of_nonneg_left (abs_le_maxAbs x j) (abs_nonneg _)
      _ = (∑ j, |A i j|) * maxAbs x := (sum_mul ..).symm
      _ ≤ ρ * maxAbs x := mul_le_mul_of_nonneg_right (within.2 i) (maxAbs_nonneg x)⟩

theorem solution_bound (within : RowsWithin A ρ) (gain : ρ < 1) (solves : Solves A x v) :
    maxAbs x ≤ maxAbs v / (1 - ρ) := by
  have triangle : maxAbs x ≤ maxAbs v + maxAbs (A *ᵥ x) := by
    refine maxAbs_le_iff.mpr ⟨by grind [maxAbs_nonneg], fun i => ?_⟩
    rw [solves_iff.mp solves i]
    grind [abs_add_le, abs_le_maxAbs v i, abs_le_maxAbs (A *ᵥ x) i]
  have := rowsWithin_contracts within x
  rw [le_div_iff (by grind)]
  grind

/-- An iteration may stop once its residual is small: the error is at most 1/(1 − ρ) times as large. -/
theorem residual_bounds_error (within : RowsWithin A ρ) (gain : ρ < 1) (solves : Solves A x v) (y : Fin n → R) :
    maxAbs (fun i => x i - y i) ≤ maxAbs (fun i => v i + (A *ᵥ y) i - y i) / (1 - ρ) :=
  solution_bound within gain <| solves_iff.mpr fun i => by
    have := solves_iff.mp solves i
    rw [mulVec_sub]
    grind

theorem solution_unique (within : RowsWithin A ρ) (gain : ρ < 1) (first : Solves A x v) (second : Solves A y v) :
    x = y := by
  have error := residual_bounds_error within gain first y
  have residual : maxAbs (fun i => v i + (A *ᵥ y) i - y i) ≤ 0 :=
    maxAbs_le_iff.mpr ⟨by grind, fun i => by have := solves_iff.mp second i; grind [abs]⟩
  have := (maxAbs_le_iff (c := 0)).mp (Std.le_trans error ((div_le_iff (by grind)).mpr (by grind)))
  funext i
  have := this.2 i
  grind [abs]

/-- What is left of the system after Gaussian elimination of the first unknown. -/
private def eliminate (A : Matrix R (n + 1) (n + 1)) : Matrix R n n :=
  fun i j => A i.succ j.succ + A i.succ 0 * (A 0 j.succ / (1 - A 0 0))

private theorem pivot_dominates {A : Matrix R (n + 1) (n + 1)} (within : RowsWithin A ρ) (gain : ρ < 1) :
    ∑ j, |A 0 (Fin.succ j)| < 1 - A 0 0 := by
  have := within.2 0
  rw [sum_succ] at this
  grind [abs]

private theorem pivot_pos {A : Matrix R (n + 1) (n + 1)} (within : RowsWithin A ρ) (gain : ρ < 1) : 0 < 1 - A 0 0 :=
  Std.lt_of_le_of_lt (sum_nonneg fun _ => abs_nonneg _) (pivot_dominates within gain)

private theorem eliminate_within {A : Matrix R (n + 1) (n + 1)} (within : RowsWithin A ρ) (gain : ρ < 1) :
    RowsWithin (eliminate A) ρ := by
  have pivot := pivot_pos within gain
  have top : ∑ j, |A 0 (Fin.succ j) / (1 - A 0 0)| ≤ 1 := by
    simp only [abs_div _ (Std.le_of_lt pivot), sum_div, div_le_iff pivot]
    grind [pivot_dominates within gain]
  refine ⟨within.1, fun i => Std.le_trans (sum_le_sum fun j => abs_add_le ..) ?_⟩
  have row := within.2 i.succ
  have := mul_le_mul_of_nonneg_left top (abs_nonneg (A i.succ 0))
  rw [sum_succ] at row
  simp only [sum_add, abs_mul, ← mul_sum]
  grind only

theorem solution_exists (within : RowsWithin A ρ) (gain : ρ < 1) (v : Fin n → R) : ∃ x, Solves A x v := by
  induction n with
  | zero => exact ⟨v, solves_iff.mpr fun i => i.elim0⟩
  | succ n ih =>
    have pivot : 1 - A 0 0 ≠ 0 := by grind [pivot_pos within gain]
    obtain ⟨rest, solves⟩ := ih (eliminate_within within gain) fun i => v i.succ + A i.succ 0 * (v 0 / (1 - A 0 0))
    refine ⟨Fin.cases ((v 0 + ∑ j, A 0 (Fin.succ j) * rest j) / (1 - A 0 0)) rest, solves_iff.mpr fun i => ?_⟩
    cases i using Fin.cases with
    | zero => simp only [mulVec, sum_succ, Fin.cases_zero, Fin.cases_succ]; grind only
    | succ i =>
      have row := solves_iff.mp solves i
      simp only [mulVec, eliminate, Semiring.right_distrib, sum_add, Semiring.mul_assoc, ← mul_sum, Field.div_mul,
        sum_div] at row
      simp only [mulVec, sum_succ, Fin.cases_zero, Fin.cases_succ]
      grind only

end Resolvent
