import Resolvent.Series

/-! The commutator [G, P] = GP − PG, for any G. -/

namespace Resolvent
open Lean.Grind Matrix

def commutator {R : Type} [Ring R] (G P : R) : R := G * P - P * G

section AnyRing
variable {R : Type} [Ring R] {G P S : R}

private theorem commutator_eq_zero : commutator G P = 0 ↔ G * P = P * G := AddCommGroup.sub_eq_zero_iff

theorem commutator_pow (commutes : commutator G P = 0) (N : Nat) : commutator G (P ^ N) = 0 := by
  rw [commutator_eq_zero] at commutes ⊢
  induction N with
  | zero => rw [Semiring.pow_zero, Semiring.mul_one, Semiring.one_mul]
  | succ N ih => rw [Semiring.pow_succ, ← Semiring.mul_assoc, ih, Semiring.mul_assoc, commutes, Semiring.mul_assoc]

private theorem commutator_inverse (inverse : Inverses (1 - P) S) : commutator G S = S * commutator G P * S := by
  have : S * commutator G P * S = S * (1 - P) * G * S - S * G * ((1 - P) * S) := by
    unfold commutator
    grind only
  rw [this, inverse.1, inverse.2, Semiring.one_mul, Semiring.mul_one, commutator]

end AnyRing

variable {R : Type} [Field R] {n : Nat} {G P S : Matrix R n n}

/-- The squared Frobenius norm. -/
def sumOfSquares (A : Matrix R n n) : R := ∑ i, ∑ j, A i j * A i j

/-- (P + GPG)/2. -/
def project (G P : Matrix R n n) : Matrix R n n := (1 / 2 : R) • (P + G * P * G)

theorem commutator_linear (G P E : Matrix R n n) (a b : R) :
    commutator G (a • P + b • E) = a • commutator G P + b • commutator G E := by
  simp only [commutator, Semiring.left_distrib, Semiring.right_distrib, smul_mul, mul_smul]
  ext i j
  simp only [add_apply, sub_apply, smul_apply]
  grind only

private theorem commutator_smul (G P : Matrix R n n) (c : R) : commutator G (c • P) = c • commutator G P := by
  ext i j
  simp only [commutator, smul_mul, mul_smul, sub_apply, smul_apply]
  grind only

theorem commutator_perturbed (commutes : commutator G P = 0) (E : Matrix R n n) (ε : R) :
    sumOfSquares (commutator G (P + ε • E)) = ε ^ 2 * sumOfSquares (commutator G E) := by
  have split (Q : Matrix R n n) : commutator G (P + Q) = commutator G Q + commutator G P := by
    unfold commutator
    grind only
  rw [split, commutes, Semiring.add_zero, commutator_smul]
  simp only [sumOfSquares, mul_sum, smul_apply]
  exact sum_congr fun i => sum_congr fun j => by grind only

theorem commutator_resolvent {γ : R} (inverse : Inverses (1 - (1 - γ) • P) S) (G : Matrix R n n) :
    commutator G S = (1 - γ) • (S * commutator G P * S) := by
  rw [commutator_inverse inverse, commutator_smul, mul_smul, smul_mul]

theorem resolvent_commutes {gain : R} (commutes : commutator G P = 0) (inverse : Inverses (1 - gain • P) S) :
    commutator G S = 0 := by
  rw [commutator_inverse inverse, commutator_smul, mul_smul, smul_mul, commutes, Semiring.mul_zero, Semiring.zero_mul,
    smul_zero]

theorem projection_commutes (involution : G * G = 1) (P : Matrix R n n) : commutator G (project G P) = 0 := by
  have : commutator G (P + G * P * G) = (G * G - 1) * P * G - G * P * (G * G - 1) := by
    unfold commutator
    grind only
  rw [project, commutator_smul, this, involution, ← smul_zero (1 / 2 : R)]
  congr 1
  grind only

theorem projection_fixes_commuting [IsCharP R 0] (involution : G * G = 1) (commutes : commutator G P = 0) :
    project G P = P := by
  rw [project, commutator_eq_zero.mp commutes, Semiring.mul_assoc, involution, Semiring.mul_one]
  ext i j
  rw [smul_apply, add_apply]
  grind only

end Resolvent
