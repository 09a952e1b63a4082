import Resolvent.Mask

/-! The bounded operator picks the least cost b + δ, where b is a base rank and |δ| ≤ ε. -/

namespace Resolvent

variable {R : Type} [OrderedField R] {n : Nat} {mask : Mask n} {base δ : Fin n → R} {ε : R} {pick : Fin n}

/-- No real candidate costs less than `pick`. -/
def Cheapest (mask : Mask n) (cost : Fin n → R) (pick : Fin n) : Prop := ∀ j, mask j → cost pick ≤ cost j

def WithinReach (mask : Mask n) (base : Fin n → R) (ε : R) (pick : Fin n) : Prop :=
  ∀ j, mask j → base pick ≤ base j + 2 * ε

theorem pick_within_reach (bounded : ∀ i, |δ i| ≤ ε) (cheapest : Cheapest mask (fun i => base i + δ i) pick) :
    WithinReach mask base ε pick := fun j real => by
  grind only [abs_le.mp (bounded pick), abs_le.mp (bounded j), cheapest j real]

theorem reach_is_tight (nonneg : 0 ≤ ε) (within : WithinReach mask base ε pick) :
    ∃ δ : Fin n → R, (∀ i, |δ i| ≤ ε) ∧ Cheapest mask (fun i => base i + δ i) pick :=
  ⟨fun i => if i = pick then -ε else ε, by grind [abs], fun j real => by grind only [within j real]⟩

theorem wide_reach_excludes_nothing (ranks : ∀ i, 0 ≤ base i ∧ base i ≤ 1) (wide : 1 ≤ 2 * ε) (mask : Mask n)
    (pick : Fin n) : WithinReach mask base ε pick := fun j _ => by
  grind only [ranks pick, ranks j]

end Resolvent
