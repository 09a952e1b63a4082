import Resolvent.Algebra.Order
import Resolvent.Series

/-! Nonnegative matrices: when they contract, and why their series never ends on a set. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {m n : Nat} {A P : Matrix R n n} {w : Fin n → R} {ρ γ : R}

def Nonnegative (A : Matrix R m n) : Prop := ∀ i j, 0 ≤ A i j

def Stochastic (P : Matrix R m n) : Prop := Nonnegative P ∧ ∀ i, ∑ j, P i j = 1

/-- `A` is nonnegative, `w` is positive, and `Aw ≤ ρw`. -/
def Certificate (A : Matrix R n n) (w : Fin n → R) (ρ : R) : Prop :=
  Nonnegative A ∧ (∀ i, 0 < w i) ∧ ∀ i, (A *ᵥ w) i ≤ ρ * w i

def weightedNorm (w x : Fin n → R) : R := maxAbs fun i => x i / w i

def SymmetricSupport (A : Matrix R n n) : Prop := ∀ i j, 0 < A i j → 0 < A j i

theorem certificate_contracts (certificate : Certificate A w ρ) (x : Fin n → R) :
    weightedNorm w (A *ᵥ x) ≤ ρ * weightedNorm w x := by
  obtain ⟨nonneg, positive, shrinks⟩ := certificate
  have entry (j) : |x j| ≤ weightedNorm w x * w j := by
    rw [← div_le_iff (positive j), ← abs_div _ (Std.le_of_lt (positive j))]
    exact abs_le_maxAbs (fun i => x i / w i) j
  have image (i) : |(A *ᵥ x) i / w i| ≤ ρ * weightedNorm w x := by
    rw [abs_div _ (Std.le_of_lt (positive i)), div_le_iff (positive i)]
    calc |(A *ᵥ x) i|
      _ ≤ ∑ j, |A i j * x j| := abs_sum_le _
      _ ≤ ∑ j, weightedNorm w x * (A i j * w j) := sum_le_sum fun j => by
        have := mul_le_mul_of_nonneg_left (entry j) (nonneg i j)
        rw [abs_mul, abs_of_nonneg (nonneg i j)]
        grind
      _ = weightedNorm w x * (A *ᵥ w) i := (mul_sum ..).symm
      _ ≤ weightedNorm w x * (ρ * w i) := mul_le_mul_of_nonneg_left (shrinks i) (maxAbs_nonneg _)
      _ = ρ * weightedNorm w x * w i := by grind
  cases n with
  | zero => simp only [weightedNorm, maxAbs]; grind
  | succ n => exact maxAbs_le_iff.mpr ⟨Std.le_trans (abs_nonneg _) (image 0), image⟩

theorem stochastic_certificate (stochastic : Stochastic P) (nonneg : 0 ≤ γ) : Certificate (γ • P) (fun _ => 1) γ := by
  refine ⟨fun i j => mul_nonneg nonneg (stochastic.1 i j), by grind, fun i => ?_⟩
  rw [smul_mulVec, mulVec, ← sum_mul, stochastic.2 i]
  grind

private theorem pow_nonnegative (nonneg : Nonnegative A) : ∀ N : Nat, Nonnegative (A ^ N)
  | 0, i, j => show 0 ≤ ite .. by grind
  | N + 1, i, j => sum_nonneg fun k => mul_nonneg (pow_nonnegative nonneg N i k) (nonneg k j)

theorem symmetric_never_nilpotent (nonneg : Nonnegative A) (symmetric : SymmetricSupport A) {i j : Fin n}
    (positive : 0 < A i j) (N : Nat) : A ^ N ≠ 0 := by
  -- A walk from i can always go on, back along the edge that it came by.
  have walk : ∃ k l, 0 < (A ^ N) i k ∧ 0 < A k l := by
    induction N with
    | zero => exact ⟨i, j, show 0 < ite .. by grind, positive⟩
    | succ N ih =>
      obtain ⟨k, l, reached, edge⟩ := ih
      have terms (via) := mul_nonneg (pow_nonnegative nonneg N i via) (nonneg via l)
      exact ⟨l, k, sum_pos terms k (mul_pos reached edge), symmetric k l edge⟩
  intro zero
  obtain ⟨k, _, reached, _⟩ := walk
  rw [zero, zero_apply] at reached
  grind

theorem symmetric_series_never_exact (nonneg : Nonnegative A) (symmetric : SymmetricSupport A) {i j : Fin n}
    (positive : 0 < A i j) (N : Nat) : (1 - A) * series A N ≠ 1 := by
  have := symmetric_never_nilpotent nonneg symmetric positive N
  rw [(telescope A N).1]
  generalize A ^ N = B at this
  grind

end Resolvent
