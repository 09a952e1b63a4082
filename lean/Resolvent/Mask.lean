import Resolvent.Solve

/-! Padding. A mask is true for a real candidate; the others are removed on both axes and read as 0. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {n : Nat} {A : Matrix R n n} {ρ : R}

abbrev Mask (n : Nat) := Fin n → Bool

def keep (mask : Mask n) (v : Fin n → R) : Fin n → R := fun i => if mask i then v i else 0

def restrict (mask : Mask n) (A : Matrix R n n) : Matrix R n n := fun i j => if mask i ∧ mask j then A i j else 0

theorem restrict_within (within : RowsWithin A ρ) (mask : Mask n) : RowsWithin (restrict mask A) ρ :=
  ⟨within.1, fun i => Std.le_trans (sum_le_sum fun j => by grind [restrict, abs]) (within.2 i)⟩

theorem masked_reads_zero {mask : Mask n} {x v : Fin n → R} (solves : Solves (restrict mask A) x (keep mask v))
    {i : Fin n} (padding : mask i = false) : x i = 0 := by
  rw [solves_iff.mp solves i, mulVec, sum_eq_zero (by grind [restrict])]
  grind [keep]

end Resolvent
