import Lean.Data.Json
import Resolvent.Instances.Numbers

/-!
Prints `tests/lean/values.json`: calls to the Python library, one a line, with the exact answers that the Lean
definitions give. An exact read is built backwards, by computing v from the solution x.
-/

open Lean Resolvent Resolvent.Instances Resolvent.Matrix

instance : ToJson Rat := ⟨fun r => toString r⟩
instance {α : Type} {n : Nat} [ToJson α] : ToJson (Fin n → α) := ⟨fun f => toJson (Array.ofFn f)⟩
instance {m n : Nat} : ToJson (Matrix Rat m n) := inferInstanceAs (ToJson (Fin m → Fin n → Rat))

def call {α : Type} [ToJson α] (function : String) (arguments : Json) (value : α) : Json :=
  json% {call: $function, inputs: $arguments, value: $value}

def everyone : Mask 4 := fun _ => true

def alone : Mask 4 := vector #v[false, true, false, false]

def nobody : Mask 4 := fun _ => false

def couplings : List Json :=
  [everyone, mask, alone, nobody].flatMap fun mask => [false, true].map fun causal =>
    call "signed_coupling" (json% {q: $q, k: $k, rho: $ρ, mask: $mask, causal: $causal})
      (signedCoupling q k ρ mask causal)

def neumannSums : List Json :=
  let A : Matrix Rat 4 4 := fun i j => (weights i j - 5 / 2) / 9
  let v : Fin 4 → Rat := vector #v[3, -1, 7, 1 / 2]
  [(everyone, 0), (everyone, 1), (everyone, 4), (mask, 0), (mask, 4), (nobody, 2)].map fun (mask, hops) =>
    call "neumann_resolvent" (json% {A: $A, v: $v, hops: $hops, mask: $mask}) (neumannResolvent A v hops mask)

def signedRead (mask : Mask 4) : Json :=
  let v := (1 - signedCoupling q k ρ mask) *ᵥ x
  call "signed_resolvent" (json% {q: $q, k: $k, v: $v, rho: $ρ, mask: $mask}) (keep mask x)

def stochastic (mask : Mask 4) : Json :=
  let P := normalise (restrict mask weights)
  let v := (1 - g • P) *ᵥ x
  call "stochastic_resolvent" (json% {weights: $weights, v: $v, gain: $g, mask: $mask}) (stochasticRead P g x)

def lowRank (mask : Mask 4) : Json :=
  let gathers : Matrix Rat 2 4 := normalise fun hub => keep mask (gatherWeights hub)
  let v := (1 - g • mul listens gathers) *ᵥ x
  call "low_rank_resolvent" (json% {listens: $listenWeights, gathers: $gatherWeights, v: $v, gain: $g, mask: $mask})
    (keep mask (lowRankRead listens g (gathers *ᵥ x) v))

def linear (alpha beta : Rat) : Json :=
  call "linear_equivariant_resolvent" (json% {scores: $x, alpha: $alpha, beta: $beta, gain: $g})
    (linearResolvent x alpha beta g)

def reach (epsilon : Rat) : Json :=
  call "within_reach" (json% {base: $base, epsilon: $epsilon, mask: $mask}) fun i =>
    have : Decidable (WithinReach mask base epsilon i) := Nat.decidableForallFin _
    mask i && decide (WithinReach mask base epsilon i)

def symmetry : List Json :=
  let arguments := json% {kappa: $κ, P: $attention}
  [call "commutator" arguments (commutator G attention), call "project" arguments (project G attention)]

def main : IO Unit := do
  let reads := [signedRead, stochastic, lowRank].flatMap fun read => [read everyone, read mask]
  let calls := couplings ++ neumannSums ++ reads ++ [linear (1 / 2) (-1 / 8), reach (1 / 5), reach (1 / 4)] ++ symmetry
  IO.println s!"[\n{",\n".intercalate (calls.map Json.compress)}\n]"
