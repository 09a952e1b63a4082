import Resolvent.Algebra.Matrix

/-! The truncated series 1 + A + … in any ring, and why it is exact for a causal coupling. -/

namespace Resolvent
open Lean.Grind

variable {R : Type} [Ring R] {n : Nat}

/-- The sum of `A ^ k` over `k < N`. -/
def series (A : R) : Nat → R
  | 0 => 0
  | N + 1 => series A N + A ^ N

def Inverses (A B : R) : Prop := A * B = 1 ∧ B * A = 1

def StrictlyLower (A : Matrix R n n) : Prop := ∀ i j, i ≤ j → A i j = 0

theorem telescope (A : R) (N : Nat) : (1 - A) * series A N = 1 - A ^ N ∧ series A N * (1 - A) = 1 - A ^ N := by
  induction N with
  | zero => simp only [series, Semiring.pow_zero]; grind
  | succ N ih =>
    have left : (1 - A) * A ^ N = A ^ N - A * A ^ N := by generalize A ^ N = B; grind
    rw [series, Semiring.left_distrib, Semiring.right_distrib, ih.1, ih.2, left, mul_pow_self, Semiring.pow_succ]
    generalize A ^ N = B
    constructor <;> grind only

theorem series_inverts_of_nilpotent {A : R} {N : Nat} (nilpotent : A ^ N = 0) : Inverses (1 - A) (series A N) := by
  rw [Inverses, (telescope A N).1, (telescope A N).2, nilpotent]
  grind

theorem strictlyLower_nilpotent {A : Matrix R n n} (lower : StrictlyLower A) : A ^ n = 0 := by
  have band (k : Nat) : ∀ i j : Fin n, i < j + k → (A ^ k) i j = 0 := by
    induction k with
    | zero => exact fun i j _ => if_neg (by omega)
    | succ k ih =>
      refine fun i j _ => sum_eq_zero fun l => show (A ^ k) i l * A l j = 0 from ?_
      by_cases h : l ≤ j
      · rw [lower l j h, Semiring.mul_zero]
      · rw [ih i l (by omega), Semiring.zero_mul]
  ext i j
  rw [band n i j (by omega), Matrix.zero_apply]

theorem causal_series_exact {A : Matrix R n n} (lower : StrictlyLower A) (gain : R) :
    Inverses (1 - gain • A) (series (gain • A) n) :=
  series_inverts_of_nilpotent <| strictlyLower_nilpotent fun i j h => by
    rw [Matrix.smul_apply, lower i j h, Semiring.mul_zero]

end Resolvent
