import Resolvent.Signed
import Resolvent.Stochastic

/-! Neither the order of the candidates nor the padding among them matters. One argument gives both. -/

namespace Resolvent
open Lean.Grind Matrix

variable {R : Type} [OrderedField R] {m n d : Nat} {e : Fin m → Fin n} {mask : Mask n} {x v : Fin n → R} {ρ : R}

/-- `e` lists every real candidate once, in any order, and may leave padding out. -/
def Relists (e : Fin m → Fin n) (mask : Mask n) : Prop := (∀ i j, e i = e j → i = j) ∧ ∀ j, mask j → ∃ i, e i = j

def Permutation (σ : Fin n → Fin n) : Prop := (∀ i j, σ i = σ j → i = j) ∧ ∀ j, ∃ i, σ i = j

/-- The rows and columns of `A`, as `e` lists them. -/
def relist (e : Fin m → Fin n) (A : Matrix R n n) : Matrix R m m := fun i j => A (e i) (e j)

private theorem sum_relisted (relists : Relists e mask) (f : Fin n → R) (padding : ∀ j, mask j = false → f j = 0) :
    ∑ i, f (e i) = ∑ j, f j :=
  sum_reindex (relists.1 · ·) fun j => by
    cases h : mask j
    · exact .inl (padding j h)
    · exact .inr (relists.2 j h)

private theorem mulVec_relisted (relists : Relists e mask) (A : Matrix R n n) (x : Fin n → R) (i : Fin m) :
    (relist e (restrict mask A) *ᵥ (x ∘ e)) i = (restrict mask A *ᵥ x) (e i) :=
  sum_relisted relists (fun j => restrict mask A (e i) j * x j) (by grind [restrict])

theorem signed_coupling_relisted (relists : Relists e mask) (q k : Matrix R n d) (ρ : R) :
    signedCoupling (q ∘ e) (k ∘ e) ρ (mask ∘ e) = relist e (signedCoupling q k ρ mask) := by
  have entry (i j) : affinity (q ∘ e) (k ∘ e) (mask ∘ e) false i j = affinity q k mask false (e i) (e j) := by
    have : e i = e j ↔ i = j := ⟨relists.1 i j, congrArg e⟩
    simp [affinity, this]
  ext i j
  simp only [relist, signedCoupling, flooredCoupling, entry]
  rw [sum_relisted relists (fun l => |affinity q k mask false (e i) l|) (by grind [affinity, abs])]

theorem softmax_relisted (relists : Relists e mask) (weights : Matrix R n n) :
    normalise (restrict (mask ∘ e) (relist e weights)) = relist e (normalise (restrict mask weights)) :=
  Matrix.ext fun i j => congrArg (restrict mask weights (e i) (e j) / ·)
    (sum_relisted relists (restrict mask weights (e i)) (by grind [restrict]))

theorem solution_relisted (relists : Relists e mask) {A : Matrix R n n} (solves : Solves (restrict mask A) x v) :
    Solves (relist e (restrict mask A)) (x ∘ e) (v ∘ e) :=
  solves_iff.mpr fun i => mulVec_relisted relists A x i ▸ solves_iff.mp solves (e i)

theorem neumann_relisted (relists : Relists e mask) (A : Matrix R n n) (v : Fin n → R) (hops : Nat) :
    neumannResolvent (relist e A) (v ∘ e) hops (mask ∘ e) = neumannResolvent A v hops mask ∘ e := by
  induction hops with
  | zero => rfl
  | succ hops ih =>
    funext i
    simp only [neumannResolvent, neumann] at ih ⊢
    rw [ih]
    exact congrArg (keep mask v (e i) + ·) (mulVec_relisted relists A _ i)

theorem signed_solution_relisted (relists : Relists e mask) {q k : Matrix R n d} (nonneg : 0 ≤ ρ) (gain : ρ < 1)
    {y : Fin m → R} (original : Solves (signedCoupling q k ρ mask) x v)
    (relisted : Solves (signedCoupling (q ∘ e) (k ∘ e) ρ (mask ∘ e)) y (v ∘ e)) : y = x ∘ e := by
  refine solution_unique (signed_rows_within _ _ _ nonneg) gain relisted ?_
  rw [signed_coupling_relisted relists, ← signed_already_masked]
  exact solution_relisted relists (by rwa [signed_already_masked])

theorem signed_coupling_permuted {σ : Fin n → Fin n} (permutes : Permutation σ) (q k : Matrix R n d) (ρ : R)
    (mask : Mask n) : signedCoupling (q ∘ σ) (k ∘ σ) ρ (mask ∘ σ) = relist σ (signedCoupling q k ρ mask) :=
  signed_coupling_relisted ⟨permutes.1, fun j _ => permutes.2 j⟩ q k ρ

theorem signed_solution_permuted {σ : Fin n → Fin n} (permutes : Permutation σ) {q k : Matrix R n d} (nonneg : 0 ≤ ρ)
    (gain : ρ < 1) {y : Fin n → R} (original : Solves (signedCoupling q k ρ mask) x v)
    (permuted : Solves (signedCoupling (q ∘ σ) (k ∘ σ) ρ (mask ∘ σ)) y (v ∘ σ)) : y = x ∘ σ :=
  signed_solution_relisted ⟨permutes.1, fun j _ => permutes.2 j⟩ nonneg gain original permuted

end Resolvent
