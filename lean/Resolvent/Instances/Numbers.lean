import Resolvent.Equivariance
import Resolvent.Hull
import Resolvent.Inert
import Resolvent.Reach
import Resolvent.Reversal
import Resolvent.Woodbury

/-! Rational inputs, for the instances in this folder and for the values that the Python is tested against. -/

namespace Resolvent.Instances
open Matrix

def vector {α : Type} {n : Nat} (entries : Vector α n) : Fin n → α := fun i => entries[i]

def matrix {m n : Nat} (rows : Vector (Vector Rat n) m) : Matrix Rat m n := fun i j => rows[i][j]

/-- Has the kernel compute a fact about given numbers. -/
macro "evaluate" : tactic => `(tactic| (
  try simp only [solves_iff, funext_iff, Certificate, Cheapest, Inverses, MixOfOthers, Nonnegative, Permutation,
    Relists, RowsWithin, Stochastic, StochasticOn, StrictlyLower, SymmetricSupport, WithinReach]
  all_goals decide +kernel))

/-- The products have both signs, and the last query is so small that the floor decides its row. -/
def q : Matrix Rat 4 2 := matrix #v[#v[1, -2], #v[1 / 2, 3], #v[-4, 1], #v[1 / 2000, -1 / 4000]]

def k : Matrix Rat 4 2 := matrix #v[#v[2, 1], #v[-1, 1 / 4], #v[3, 5], #v[1, -1]]

def mask : Mask 4 := vector #v[true, true, false, true]

def ρ : Rat := 9 / 10

def A : Matrix Rat 4 4 := signedCoupling q k ρ mask

/-- Systems are built backwards, from their solution. -/
def x : Fin 4 → Rat := vector #v[3, -1, 0, 1 / 2]

def v : Fin 4 → Rat := (1 - A) *ᵥ x

/-- These stand for exponentials of logits. -/
def weights : Matrix Rat 4 4 := matrix #v[#v[1, 2, 3, 4], #v[5, 1, 1, 2], #v[2, 7, 1, 1], #v[1, 1, 6, 3]]

def attention : Matrix Rat 4 4 := normalise weights

def maskedAttention : Matrix Rat 4 4 := normalise (restrict mask weights)

def listenWeights : Matrix Rat 4 2 := matrix #v[#v[1, 3], #v[2, 1], #v[1, 1], #v[5, 2]]

def gatherWeights : Matrix Rat 2 4 := matrix #v[#v[1, 2, 3, 4], #v[6, 1, 1, 2]]

def listens : Matrix Rat 4 2 := normalise listenWeights

def gathers : Matrix Rat 2 4 := normalise gatherWeights

def g : Rat := 3 / 4

def κ : Rat := 3 / 2

def G : Matrix Rat 4 4 := reversal (geometricWeights 4 κ)

def base : Fin 4 → Rat := vector #v[1 / 2, 1, 0, 0]

end Resolvent.Instances
