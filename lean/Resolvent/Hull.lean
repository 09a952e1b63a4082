import Resolvent.Algebra.Matrix
import Resolvent.Algebra.Order

/-! A candidate inside the hull of the others is never the one extreme point, so its hull-angle share is 0. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {n d : Nat}

/-- Candidate `c` is the convex combination of the other points with these weights. -/
def MixOfOthers (points : Matrix R n d) (c : Fin n) (weights : Fin n → R) : Prop :=
  (∀ j, 0 ≤ weights j) ∧ sum weights = 1 ∧ weights c = 0 ∧ ∀ a, points c a = ∑ j, weights j * points j a

theorem inner_point_never_extreme {points : Matrix R n d} {c : Fin n} {weights : Fin n → R}
    (inside : MixOfOthers points c weights) (direction : Fin d → R) :
    ∃ j, j ≠ c ∧ dot (points c) direction ≤ dot (points j) direction := by
  obtain ⟨nonneg, total, own, mix⟩ := inside
  have used : ∃ j, weights j ≠ 0 := Classical.not_forall.mp fun none => by grind only [sum_eq_zero none]
  obtain ⟨top, topUsed, greatest⟩ := exists_greatest (fun j => dot (points j) direction) used
  refine ⟨top, by grind only, ?_⟩
  calc dot (points c) direction
    _ = ∑ j, weights j * dot (points j) direction := by
      simp only [dot, mix, sum_mul, mul_sum, Semiring.mul_assoc]
      exact sum_comm _
    _ ≤ ∑ j, weights j * dot (points top) direction := sum_le_sum fun j => by
      by_cases unused : weights j = 0
      · rw [unused]; grind only
      · exact mul_le_mul_of_nonneg_left (greatest j unused) (nonneg j)
    _ = dot (points top) direction := by rw [← sum_mul, total, Semiring.one_mul]

end Resolvent
