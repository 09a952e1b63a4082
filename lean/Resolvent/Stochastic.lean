import Resolvent.Mask
import Resolvent.Nonnegative

/-! The stochastic read (1 − g) P (I − gP)⁻¹V never leaves the range of V. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {m n : Nat} {P : Matrix R n n} {mask : Mask n} {x v : Fin n → R} {g : R}

/-- Each real candidate's row is a distribution over the real candidates. -/
def StochasticOn (mask : Mask n) (P : Matrix R n n) : Prop :=
  Nonnegative P ∧ (∀ i, mask i → ∑ j, P i j = 1) ∧ ∀ i j, mask i → mask j = false → P i j = 0

/-- Each row divided by its sum. With weights exp(qkᵀ/√d), and 0 for a pair left out, this is the softmax. -/
def normalise (weights : Matrix R m n) : Matrix R m n := fun i j => weights i j / ∑ l, weights i l

/-- The read, given the solution x of (I − gP)x = v. -/
def stochasticRead (P : Matrix R n n) (g : R) (x : Fin n → R) : Fin n → R := fun i => (1 - g) * (P *ᵥ x) i

theorem softmax_stochastic {weights : Matrix R n n} (signs : Nonnegative weights)
    (listens : ∀ i, mask i → ∃ j, mask j ∧ 0 < weights i j) :
    StochasticOn mask (normalise (restrict mask weights)) := by
  have nonneg (i j) : 0 ≤ restrict mask weights i j := by grind [restrict, signs i j]
  refine ⟨fun i j => div_nonneg (nonneg i j) (sum_nonneg (nonneg i)), fun i real => ?_, fun i j _ padding => ?_⟩
  · obtain ⟨j, _, _⟩ := listens i real
    have := sum_pos (nonneg i) j (by grind [restrict])
    simp only [normalise, sum_div]
    grind only
  · rw [normalise, show restrict mask weights i j = 0 by grind [restrict]]
    grind only

theorem stochastic_rows_within (stochastic : Stochastic P) (nonneg : 0 ≤ g) : RowsWithin (g • P) g :=
  ⟨nonneg, fun i => by
    simp only [smul_apply, abs_mul, abs_of_nonneg nonneg, abs_of_nonneg (stochastic.1 i _), ← mul_sum, stochastic.2 i]
    grind only⟩

private theorem average_le (stochastic : StochasticOn mask P) {c : R} (bound : ∀ j, mask j → x j ≤ c) {i : Fin n}
    (real : mask i) : (P *ᵥ x) i ≤ c := by
  obtain ⟨nonneg, total, support⟩ := stochastic
  calc (P *ᵥ x) i
    _ ≤ ∑ j, P i j * c := sum_le_sum fun j => by
      cases h : mask j
      · rw [support i j real h]; grind only
      · exact mul_le_mul_of_nonneg_left (bound j h) (nonneg i j)
    _ = c := by rw [← sum_mul, total i real, Semiring.one_mul]

private theorem read_le (stochastic : StochasticOn mask P) (nonneg : 0 ≤ g) (gain : g < 1)
    (solves : Solves (g • P) x v) {high : R} (bound : ∀ j, mask j → v j ≤ high) {i : Fin n} (real : mask i) :
    stochasticRead P g x i ≤ high := by
  -- The maximum principle: where x is greatest, it is at least its own average.
  obtain ⟨top, topReal, greatest⟩ := exists_greatest x (member := (mask ·)) ⟨i, real⟩
  have fixed := solves_iff.mp solves top
  rw [smul_mulVec] at fixed
  have atTop := mul_le_mul_of_nonneg_left (average_le stochastic greatest topReal) nonneg
  have here := mul_le_mul_of_nonneg_left (average_le stochastic greatest real) (show 0 ≤ 1 - g by grind only)
  have := bound top topReal
  grind only [stochasticRead]

theorem stochastic_read_between (stochastic : StochasticOn mask P) (nonneg : 0 ≤ g) (gain : g < 1)
    (solves : Solves (g • P) x v) {low high : R} (range : ∀ j, mask j → low ≤ v j ∧ v j ≤ high) {i : Fin n}
    (real : mask i) : low ≤ stochasticRead P g x i ∧ stochasticRead P g x i ≤ high := by
  refine ⟨?_, read_le stochastic nonneg gain solves (fun j h => (range j h).2) real⟩
  have mirrored : Solves (g • P) (fun j => -x j) fun j => -v j := solves_iff.mpr fun j => by
    rw [mulVec_neg]
    grind only [solves_iff.mp solves j]
  have := read_le stochastic nonneg gain mirrored (high := -low) (fun j h => by grind only [range j h]) real
  simp only [stochasticRead, mulVec_neg] at this ⊢
  grind only

theorem stochastic_read_at_zero_gain (solves : Solves ((0 : R) • P) x v) : stochasticRead P 0 x = P *ᵥ v := by
  have : x = v := funext fun i => by have := solves_iff.mp solves i; rw [smul_mulVec] at this; grind only
  funext i
  rw [this, stochasticRead]
  grind only

end Resolvent
