import Resolvent.Solve

/-! The resolvent of W = αI + βJ, where J is all ones, never changes a ranking. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {n : Nat} {α β γ : R} {x v : Fin n → R}

def linearEquivariant (n : Nat) (α β : R) : Matrix R n n := fun i j => (if i = j then α else 0) + β

/-- `resolvent.linear_equivariant_resolvent`: it scales the scores and adds a constant. -/
def linearResolvent (v : Fin n → R) (α β γ : R) : Fin n → R :=
  fun i => (v i + γ * β * sum v / (1 - γ * (α + β * count R n))) / (1 - γ * α)

/-- Every eigenvalue in `R` is below 1 in size. A spectral radius below 1 implies this. -/
def EigenvaluesBelowOne (A : Matrix R n n) : Prop :=
  ∀ (value : R) (x : Fin n → R), (∃ i, x i ≠ 0) → (∀ i, (A *ᵥ x) i = value * x i) → |value| < 1

private theorem linear_mulVec (x : Fin n → R) (i : Fin n) :
    ((γ • linearEquivariant n α β) *ᵥ x) i = γ * (α * x i + β * sum x) := by
  rw [smul_mulVec, ← diagonal_mulVec (fun _ => α)]
  simp only [mulVec, linearEquivariant, diagonal, Semiring.right_distrib, sum_add, mul_sum β]

theorem eigenvalues_within {A : Matrix R n n} {ρ : R} (within : RowsWithin A ρ) (gain : ρ < 1) :
    EigenvaluesBelowOne A := by
  intro value x ⟨i, nonzero⟩ eigen
  obtain ⟨top, _, greatest⟩ := exists_greatest (fun j => |x j|) (member := fun _ => True) ⟨i, trivial⟩
  have positive : 0 < |x top| := by grind [abs, greatest i trivial]
  have norm : maxAbs x ≤ |x top| := maxAbs_le_iff.mpr ⟨abs_nonneg _, fun j => greatest j trivial⟩
  refine Std.lt_of_le_of_lt ((Field.IsOrdered.mul_le_mul_iff_of_pos_right positive).mp ?_) gain
  calc |value| * |x top|
    _ = |(A *ᵥ x) top| := by rw [eigen, abs_mul]
    _ ≤ maxAbs (A *ᵥ x) := abs_le_maxAbs ..
    _ ≤ ρ * maxAbs x := rowsWithin_contracts within x
    _ ≤ ρ * |x top| := mul_le_mul_of_nonneg_left norm within.1

theorem linear_closed_form (spread : γ * α ≠ 1) (mean : γ * (α + β * count R n) ≠ 1) (v : Fin n → R) :
    Solves (γ • linearEquivariant n α β) (linearResolvent v α β γ) v := by
  unfold linearResolvent
  refine solves_iff.mpr fun i => ?_
  simp only [linear_mulVec, sum_div, sum_add, sum_const]
  generalize count R n = size at *
  grind only

theorem rank_inert (spread : γ * α < 1) (solves : Solves (γ • linearEquivariant n α β) x v) (i j : Fin n) :
    x i < x j ↔ v i < v j := by
  have first := solves_iff.mp solves i
  have second := solves_iff.mp solves j
  rw [linear_mulVec] at first second
  rw [← Field.IsOrdered.mul_lt_mul_iff_of_pos_left (show 0 < 1 - γ * α by grind only)]
  grind only

theorem rank_inert_of_spectrum (spectrum : EigenvaluesBelowOne (γ • linearEquivariant n α β))
    (solves : Solves (γ • linearEquivariant n α β) x v) (i j : Fin n) : x i < x j ↔ v i < v j := by
  by_cases same : i = j
  · grind only
  -- eᵢ − eⱼ is an eigenvector, with eigenvalue γα.
  have := spectrum (γ * α) (fun l => (if i = l then 1 else 0) - if j = l then 1 else 0) ⟨i, by grind only⟩ fun l => by
    rw [linear_mulVec, sum_sub, sum_ite_eq, sum_ite_eq]
    grind only
  exact rank_inert (by grind [abs]) solves i j

end Resolvent
