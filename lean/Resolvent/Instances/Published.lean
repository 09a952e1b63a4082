import Resolvent.Instances.Numbers

/-! The published results, applied to rational numbers. -/

namespace Resolvent.Instances
open Matrix

def lower : Matrix Rat 3 3 := matrix #v[#v[0, 0, 0], #v[5, 0, 0], #v[-2, 7, 0]]

theorem lower_nilpotent : lower ^ 3 = 0 := strictlyLower_nilpotent (by evaluate)

theorem lower_inverted : Inverses (1 - lower) (series lower 3) := series_inverts_of_nilpotent lower_nilpotent

theorem lower_at_gain_ten : Inverses (1 - (10 : Rat) • lower) (series ((10 : Rat) • lower) 3) :=
  causal_series_exact (by evaluate) 10

/-- Its first row sums to 2, so only a weighted norm shows that it contracts. -/
def lopsided : Matrix Rat 2 2 := matrix #v[#v[0, 2], #v[1 / 8, 0]]

theorem lopsided_contracts (y : Fin 2 → Rat) :
    weightedNorm (vector #v[4, 1]) (lopsided *ᵥ y) ≤ 1 / 2 * weightedNorm (vector #v[4, 1]) y :=
  certificate_contracts (by evaluate) y

theorem attention_certified : Certificate (g • attention) (fun _ => 1) g :=
  stochastic_certificate (by evaluate) (by evaluate)

theorem lopsided_never_nilpotent (N : Nat) : lopsided ^ N ≠ 0 :=
  symmetric_never_nilpotent (i := 0) (j := 1) (by evaluate) (by evaluate) (by evaluate) N

theorem lopsided_never_exact (N : Nat) : (1 - lopsided) * series lopsided N ≠ 1 :=
  symmetric_series_never_exact (i := 0) (j := 1) (by evaluate) (by evaluate) (by evaluate) N

end Resolvent.Instances
