import Resolvent.Instances.Numbers

/-! The results about the commutator and the weighted reversal, applied to rational numbers. -/

namespace Resolvent.Instances
open Matrix

theorem G_involution : G * G = 1 := reversal_involution (by evaluate)

def projected : Matrix Rat 4 4 := project G attention

theorem projected_commutes : commutator G projected = 0 := projection_commutes G_involution attention

theorem projected_twice : project G projected = projected := projection_fixes_commuting G_involution projected_commutes

theorem powers_commute (N : Nat) : commutator G (projected ^ N) = 0 := commutator_pow projected_commutes N

theorem perturbed (ε : Rat) :
    sumOfSquares (commutator G (projected + ε • weights)) = ε ^ 2 * sumOfSquares (commutator G weights) :=
  commutator_perturbed projected_commutes weights ε

/-- As G² = I, the inverse of I − G/2 is (4I + 2G)/3. -/
theorem resolvent_of_G : Inverses (1 - (1 / 2 : Rat) • G) ((4 / 3 : Rat) • 1 + (2 / 3 : Rat) • G) := by evaluate

theorem resolvent_of_G_commutes : commutator G ((4 / 3 : Rat) • 1 + (2 / 3 : Rat) • G) = 0 :=
  resolvent_commutes (by evaluate) resolvent_of_G

/-- Stochastic and strictly positive, and the same when reversed. -/
def lazy : Matrix Rat 2 2 := matrix #v[#v[3 / 4, 1 / 4], #v[1 / 4, 3 / 4]]

def lazyResolvent : Matrix Rat 2 2 := matrix #v[#v[5 / 3, 1 / 3], #v[1 / 3, 5 / 3]]

theorem resolvent_defect (H : Matrix Rat 2 2) :
    commutator H lazyResolvent = (1 - 1 / 2 : Rat) • (lazyResolvent * commutator H lazy * lazyResolvent) :=
  commutator_resolvent (by evaluate) H

theorem equal_weights : vector #v[(3 : Rat), 3] 0 = vector #v[3, 3] 1 :=
  commuting_forces_constant_weights (P := lazy) (by evaluate) (by evaluate) (by evaluate) 0 1

/-- The hypotheses can hold only at κ = 1, which is the theorem's point. -/
theorem plain_reversal : (1 : Rat) = 1 :=
  commuting_forces_kappa_one (n := 0) (P := lazy) (by evaluate) (by evaluate) (by evaluate) (by evaluate)

end Resolvent.Instances
