/-! Finite sums over `Fin n`, and powers, in any ring. -/

namespace Resolvent
open Lean.Grind

variable {R : Type} [Ring R] {m n : Nat}

def sum : {n : Nat} → (Fin n → R) → R
  | 0, _ => 0
  | _ + 1, f => f 0 + sum fun i => f i.succ

macro "∑ " i:ident ", " body:term:67 : term => `(sum fun $i => $body)

theorem sum_succ (f : Fin (n + 1) → R) : sum f = f 0 + ∑ i, f (Fin.succ i) := rfl

theorem sum_congr {f g : Fin n → R} (h : ∀ i, f i = g i) : sum f = sum g :=
  congrArg sum (funext h)

theorem sum_eq_zero {f : Fin n → R} (h : ∀ i, f i = 0) : sum f = 0 := by
  induction n with
  | zero => rfl
  | succ n ih => rw [sum_succ, h, ih fun i => h i.succ, Semiring.add_zero]

theorem sum_add (f g : Fin n → R) : ∑ i, (f i + g i) = sum f + sum g := by
  induction n with
  | zero => exact (Semiring.add_zero 0).symm
  | succ n ih => simp only [sum_succ, ih]; grind

theorem mul_sum (c : R) (f : Fin n → R) : c * sum f = ∑ i, c * f i := by
  induction n with
  | zero => exact Semiring.mul_zero c
  | succ n ih => simp only [sum_succ, ← ih, Semiring.left_distrib]

theorem sum_mul (f : Fin n → R) (c : R) : sum f * c = ∑ i, f i * c := by
  induction n with
  | zero => exact Semiring.zero_mul c
  | succ n ih => simp only [sum_succ, ← ih, Semiring.right_distrib]

theorem sum_sub (f g : Fin n → R) : ∑ i, (f i - g i) = sum f - sum g := by
  induction n with
  | zero => simp only [sum]; grind
  | succ n ih => simp only [sum_succ, ih]; grind

/-- The number `n`, in `R`. -/
def count (R : Type) [Ring R] (n : Nat) : R := sum fun _ : Fin n => 1

theorem sum_const (c : R) : (sum fun _ : Fin n => c) = c * count R n := by
  rw [count, mul_sum, Semiring.mul_one]

theorem sum_comm (f : Fin m → Fin n → R) : ∑ i, ∑ j, f i j = ∑ j, ∑ i, f i j := by
  induction m with
  | zero => exact (sum_eq_zero fun _ => rfl).symm
  | succ m ih => simp only [sum_succ, sum_add, ih]

theorem sum_eq_single {f : Fin n → R} (i : Fin n) (h : ∀ j, j ≠ i → f j = 0) : sum f = f i := by
  induction n with
  | zero => exact i.elim0
  | succ n ih =>
    rw [sum_succ]
    cases i using Fin.cases with
    | zero => rw [sum_eq_zero fun j => h j.succ (Fin.succ_ne_zero j), Semiring.add_zero]
    | succ i =>
      rw [h 0 (Fin.succ_ne_zero i).symm, ih i fun j hj => h j.succ (mt Fin.succ_inj.mp hj)]
      grind

theorem sum_ite_eq (i : Fin n) (f : Fin n → R) : ∑ j, (if i = j then f j else 0) = f i := by
  rw [sum_eq_single i fun j hj => if_neg hj.symm, if_pos rfl]

/-- Listing the terms in another order, and leaving out some that are zero, keeps the sum. -/
theorem sum_reindex {e : Fin m → Fin n} (injective : e.Injective) {f : Fin n → R}
    (covers : ∀ j, f j = 0 ∨ ∃ i, e i = j) : ∑ i, f (e i) = sum f := by
  rw [← sum_congr fun i => sum_ite_eq (e i) f, sum_comm]
  refine sum_congr fun j => ?_
  obtain zero | ⟨i, rfl⟩ := covers j
  · simp only [zero, ite_self]
    exact sum_eq_zero fun _ => rfl
  · rw [sum_eq_single i fun _ h => if_neg (injective.ne h), if_pos rfl]

theorem mul_pow_self (A : R) (N : Nat) : A * A ^ N = A ^ N * A := by
  rw [← Semiring.pow_succ, Nat.add_comm, Semiring.pow_add, Semiring.pow_one]

def dot (x y : Fin n → R) : R := ∑ i, x i * y i

end Resolvent
