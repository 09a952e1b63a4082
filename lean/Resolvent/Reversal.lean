import Resolvent.Commutator
import Resolvent.Nonnegative

/-! The weighted reversal G = Δ²R, and why softmax attention cannot commute with it unless κ = 1. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {n : Nat} {P : Matrix R n n} {κ : R}

/-- Reverses the order, then weights position i by `weights i`. -/
def reversal (weights : Fin n → R) : Matrix R n n := fun i j => if i.rev = j then weights i else 0

/-- The diagonal of Δ², where Δᵢᵢ = κ^(i − centre). Its exponent, 2i − (n − 1), is a whole number. -/
def geometricWeights (n : Nat) (κ : R) : Fin n → R := fun i => κ ^ (2 * (i : Nat) - (n - 1) : Int)

theorem reversal_mulVec (weights x : Fin n → R) (i : Fin n) : (reversal weights *ᵥ x) i = weights i * x i.rev := by
  rw [mulVec, sum_eq_single i.rev (by grind [reversal]), reversal, if_pos rfl]

theorem reversal_involution (nonzero : κ ≠ 0) :
    reversal (geometricWeights n κ) * reversal (geometricWeights n κ) = 1 := by
  ext i j
  have cancels : geometricWeights n κ i * geometricWeights n κ i.rev = 1 := by
    rw [geometricWeights, geometricWeights, ← Field.zpow_add nonzero, ← Field.zpow_zero κ]
    congr 1
    grind
  refine (reversal_mulVec _ (reversal _ · j) i).trans ?_
  rw [one_apply, reversal, Fin.rev_rev]
  grind only

private theorem fixed_is_constant (stochastic : Stochastic P) (positive : ∀ i j, 0 < P i j) {x : Fin n → R}
    (fixed : P *ᵥ x = x) (i j : Fin n) : x i = x j := by
  obtain ⟨top, _, greatest⟩ := exists_greatest x (member := fun _ => True) ⟨i, trivial⟩
  have level : ∑ l, P top l * (x top - x l) = 0 := by
    have := mulVec_sub P (fun _ => x top) x top
    rw [fixed, mulVec, mulVec, ← sum_mul, stochastic.2] at this
    grind only
  have terms (l) : 0 ≤ P top l * (x top - x l) := mul_nonneg (stochastic.1 top l) (by grind only [greatest l trivial])
  have flat (l) : x l = x top := Classical.byContradiction fun _ => by
    have := sum_pos terms l (mul_pos (positive top l) (by grind only [greatest l trivial]))
    grind only
  rw [flat i, flat j]

theorem commuting_forces_constant_weights (stochastic : Stochastic P) (positive : ∀ i j, 0 < P i j)
    {weights : Fin n → R} (commutes : commutator (reversal weights) P = 0) (i j : Fin n) : weights i = weights j := by
  have ones : (P *ᵥ fun _ => 1) = fun _ => 1 := funext fun i => by simp only [mulVec, Semiring.mul_one, stochastic.2]
  have image : (reversal weights *ᵥ fun _ => 1) = weights := funext fun i => by rw [reversal_mulVec, Semiring.mul_one]
  refine fixed_is_constant stochastic positive ?_ i j
  rw [← image, ← mul_mulVec, ← AddCommGroup.sub_eq_zero_iff.mp commutes, mul_mulVec, ones]

theorem commuting_forces_kappa_one {P : Matrix R (n + 2) (n + 2)} (stochastic : Stochastic P)
    (positive : ∀ i j, 0 < P i j) (kappa : 0 < κ)
    (commutes : commutator (reversal (geometricWeights (n + 2) κ)) P = 0) : κ = 1 := by
  have nonzero : κ ≠ 0 := by grind only
  have same := commuting_forces_constant_weights stochastic positive commutes 0 1
  have ratio : geometricWeights (n + 2) κ 1 = geometricWeights (n + 2) κ 0 * κ * κ := by
    simp only [geometricWeights, ← Field.zpow_add_one nonzero]
    congr 1
    simp
    omega
  have invertible : geometricWeights (n + 2) κ 0 * κ ^ (n + 1 : Int) = 1 := by
    rw [geometricWeights, ← Field.zpow_add nonzero, ← Field.zpow_zero κ]
    congr 1
    simp
    omega
  generalize κ ^ (n + 1 : Int) = inverse at invertible
  have : (κ - 1) * (κ + 1) = 0 := by grind only
  grind only [Field.of_mul_eq_zero this]

end Resolvent
