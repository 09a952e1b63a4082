import Resolvent.Stochastic

/-!
Woodbury's identity as the low-rank head uses it: (I − gLR)⁻¹v = v + L · g(I − gRL)⁻¹Rv.

L is `listens`, from n candidates to r hubs, and R is `gathers`, from the hubs to the candidates.
-/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {n r : Nat} {listens : Matrix R n r} {gathers : Matrix R r n} {g : R}

/-- `resolvent.low_rank_resolvent`, given the solution `hubs` of the r × r system (I − gRL) hubs = Rv. -/
def lowRankRead (listens : Matrix R n r) (g : R) (hubs : Fin r → R) (v : Fin n → R) : Fin n → R :=
  fun i => v i + (listens *ᵥ fun a => g * hubs a) i

theorem woodbury {hubs : Fin r → R} {v : Fin n → R} (small : Solves (g • mul gathers listens) hubs (gathers *ᵥ v)) :
    Solves (g • mul listens gathers) (lowRankRead listens g hubs v) v := by
  have gathered : gathers *ᵥ lowRankRead listens g hubs v = hubs := funext fun a => by
    rw [solves_iff.mp small a, smul_mulVec, ← mulVec_mulVec, ← mulVec_smul, ← funext (mulVec_smul listens hubs g)]
    exact mulVec_add ..
  refine solves_iff.mpr fun i => ?_
  rw [smul_mulVec, ← mulVec_mulVec, gathered, lowRankRead, mulVec_smul]

theorem stochastic_mul (first : Stochastic listens) (second : Stochastic gathers) : Stochastic (mul listens gathers) :=
  ⟨fun i j => sum_nonneg fun a => mul_nonneg (first.1 i a) (second.1 a j), fun i => by
    simp only [mul]
    rw [sum_comm]
    simp only [← mul_sum, second.2, Semiring.mul_one, first.2]⟩

theorem low_rank_exact (first : Stochastic listens) (second : Stochastic gathers) (nonneg : 0 ≤ g) (gain : g < 1)
    (v : Fin n → R) :
    ∃ hubs, Solves (g • mul gathers listens) hubs (gathers *ᵥ v) ∧
      ∀ x, Solves (g • mul listens gathers) x v ↔ x = lowRankRead listens g hubs v := by
  have within := stochastic_rows_within (stochastic_mul second first) nonneg
  obtain ⟨hubs, small⟩ := solution_exists within gain (gathers *ᵥ v)
  refine ⟨hubs, small, fun x => ⟨fun solves => ?_, (· ▸ woodbury small)⟩⟩
  exact solution_unique (stochastic_rows_within (stochastic_mul first second) nonneg) gain solves (woodbury small)

end Resolvent
